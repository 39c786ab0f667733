"""What several test files share."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from rich.console import Console

import bench
from bench.core.loading import classes_in
from bench.jobs.grid import load_grid
from bench.jobs.session import Session

ROOT = Path(__file__).resolve().parents[1]
SMALL_DEMO = {"seeds": 2, "epochs": 3, "set": {"gan.epochs": 1, "ensembles.members": 3, "dropout.passes": 4}}


def shipped(file, **params):
    """An instance of the method in `methods/<file>.py`."""
    (plugin,) = classes_in(ROOT / "methods" / f"{file}.py")
    return plugin(**params)


def write(path, text):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def documented(name):
    """The example in the plugin guide that declares this name."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(encoding="utf-8"), re.DOTALL)
    (block,) = [each for each in blocks if f'name = "{name}"' in each]
    return block


def method_source(name, loss="cross_entropy(net(batch.x), batch.y)", predict="Prediction.from_logits(net(x))", top=""):
    return f"""\
import os, time
import torch
from torch.nn.functional import cross_entropy
from bench import Method, Prediction
{top}

class Custom(Method):
    name = {name!r}

    def loss(self, net, batch):
        return {loss}

    def predict(self, net, x):
        return {predict}
"""


def run(grid="demo", **options):
    """A short, quiet run on the CPU, without MLflow."""
    defaults = {"out": "out", "seeds": 1, "epochs": 1, "tracking": "none", "devices": "cpu", "quiet": True}
    return bench.run(grid, **defaults | {"sections": "poster"} | options)


def planned(grid="demo", **options):
    return Session(load_grid(grid).with_options(**options), Console(quiet=True), download=False).plan


def command(*arguments, **popen):
    """Starts `python -m bench` in a process of its own."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | popen.pop("env", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-m", "bench", *map(str, arguments)], env=environment, **pipes | popen)


def cli(*arguments, **popen):
    """The exit status and the output of a command."""
    with command(*arguments, **popen) as process:
        output, _ = process.communicate(timeout=900)
    assert "Traceback" not in output, output
    return process.returncode, output


def stored(out, kind):
    """When each of a folder's results of one kind was written."""
    return {each.parent.name: each.stat().st_mtime_ns for each in Path(out).glob(f"{kind}/*/record.json")}


def noise_bundle(path, count, classes=3, shape=(8, 8), seed=0, **extra):
    random = np.random.RandomState(seed)
    arrays = {"images": random.randint(256, size=(count, *shape), dtype=np.uint8), "labels": np.arange(count) % classes}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays | extra)
    return arrays | extra
