"""Gives the product a network of `odd_networks.py`, and runs the same module plainly."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from bench.nets.architectures import Architecture
from bench.plugins.registry import Registry
from tests.nets import odd_networks
from tests.support import write

GIVEN = {"images": "photos", "backbone": "odd", "weights": "w.pt"}


def given(kind, outputs=3, **beside):
    """Writes the plugin and the checkpoint. Each weight has moved from its start, as in training."""
    write("backbones/odd.py", Path(odd_networks.__file__).read_text().replace('KIND = "plain"', f"KIND = {kind!r}"))
    torch.manual_seed(1)
    module = odd_networks.BUILDERS[kind](outputs)
    with torch.no_grad():
        for each in module.parameters():
            each.mul_(1 + torch.rand_like(each))
        module(torch.rand(16, 1, 8, 8))
    torch.save({"state_dict": module.state_dict(), **beside}, "w.pt")
    return module.eval()


def loaded(file="w.pt", key=""):
    body, head = Architecture.named("odd", Registry()).load(8, Path(file), None, key)
    return torch.nn.Sequential(body, head).eval().requires_grad_(False)


def pixels(files):
    return torch.tensor(np.stack([np.asarray(Image.open(file)) for file in files]))[:, None] / 255


def listed(results, role="test"):
    return pd.read_csv(next(results.out.glob("files/*.csv")), dtype=str).query("set == @role")


@torch.no_grad()
def plain_logits(module, x):
    output = module(x)
    if isinstance(output, tuple):
        output = min(output, key=lambda each: each.shape[1])
    return (output["out"] if isinstance(output, dict) else getattr(output, "logits", output)).reshape(len(x), -1)
