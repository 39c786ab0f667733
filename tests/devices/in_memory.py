"""`bench.evaluate` on a device beside the CPU, for the simulated device and for `make gpu-check`."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import bench
from tests.devices.agreement import SAME_WEIGHTS, TRAINED_APART, gaps, verdict

FURTHER = ["odin", "gram", "rankfeat", "mahalanobis-layers", "outlier-odds-post-hoc", "tta", "lac", "edl"]


class Packing(nn.Module):
    """On a GPU, it needs its lengths on the CPU."""

    def __init__(self):
        super().__init__()
        self.rnn, self.out = nn.GRU(2, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x, lengths):
        return self.out(self.rnn(pack_padded_sequence(x, lengths, True, enforce_sorted=False))[1][0])


def in_memory(device, *, with_rnn):
    """A line for each default row, for those that read the images again, for a trained head and for an export."""
    torch.manual_seed(0)
    labels = torch.arange(300) % 3
    images = torch.randn(300, 3, 8, 8) + labels.view(-1, 1, 1, 1)
    stages = nn.Conv2d(3, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU()
    cases = {"": (nn.Sequential(*stages, nn.Flatten(), nn.Linear(128, 3)), [images], FURTHER)}
    if with_rnn:
        cases["RNN, "] = Packing(), [torch.randn(300, 9, 2), torch.randint(4, 10, [300])], []
    lines = []
    for prefix, (model, inputs, more) in cases.items():
        parts = zip(*(each.chunk(3) for each in (*inputs, labels)), strict=True)
        sets = dict(zip(("train", "val", "test"), parts, strict=True))
        both = [bench.evaluate(each, **sets, quiet=True) for each in (copy.deepcopy(model).to(device), model)]
        there, here = (each.add(more, set={"epochs": 2}) for each in both) if more else both
        for row in (run.spec.row for run in here.runs):
            if row in there.left_out:
                lines.append([prefix + row, "", "", f"FAILED: {there.left_out[row]}"])
                continue
            found = gaps([there.predictions(row)], [here.predictions(row)])
            lines.append([prefix + row, *verdict(found, TRAINED_APART if row == "edl" else SAME_WEIGHTS)])
        answers = there.export(f"model{len(lines)}", method="knn", force=True).predict(sets["test"])
        values = {name: np.array([getattr(each, name) for each in answers]) for name in ("probs", "score", "aleatoric")}
        stored = here.predictions("knn")
        lines.append([f"{prefix}exported knn", *verdict(gaps([replace(stored, **values)], [stored]), SAME_WEIGHTS)])
    return lines
