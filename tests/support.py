"""What several test files share."""

import os
import re
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.console import Console
from torch import nn

import bench
from bench.config.grid import asked_grid
from bench.nets.pooled import Pooled
from bench.plugins.loading import classes_in
from bench.training.batches import DeviceSamples
from bench.training.models import DerivedModel, TrainedModel
from bench.workflows.run import GridRun

ROOT = Path(__file__).resolve().parents[1]
SMALL_DEMO = {"seeds": 2, "epochs": 3, "set": {"gan.epochs": 1, "ensembles.members": 3, "dropout.passes": 4}}
FAILED_SECTION = '<p class="failure">'
SHORT = ["--seeds", 1, "--epochs", 1, "--tracking", "none", "--devices", "cpu", "--out", "out", "--sections", "poster"]


def shipped(file, **params):
    """An instance of the method in `methods/<file>.py`."""
    (plugin,) = classes_in(ROOT / "methods" / f"{file}.py")
    return plugin(**params)


def vectors(features, labels=None):
    """Features as a set of images that `head_only` takes."""
    features = torch.as_tensor(features, dtype=torch.float32)
    return DeviceSamples(features[:, None, None], torch.as_tensor([0] * len(features) if labels is None else labels))


def head_only(weight, bias=None):
    """An Ordinary model whose features are its inputs."""
    weight = torch.as_tensor(weight, dtype=torch.float32)
    head = nn.Linear(*weight.T.shape)
    head.load_state_dict(
        {"weight": weight, "bias": torch.zeros(len(weight)) if bias is None else torch.as_tensor(bias)}
    )
    return TrainedModel(shipped("ordinary"), Pooled(nn.Flatten(), head, 0.0).eval().requires_grad_(False))


def derived(file, parent, train, val=None, **params):
    method, basis = shipped(file, **params), bench.Basis([parent], parent.nets[0].head.out_features)
    noise = vectors(np.random.RandomState(0).rand(64, train.stored.shape[-1])) if method.ood == "syn" else None
    state = method.derive(basis, bench.FitData(train, val or train, None, noise))
    return DerivedModel(method, replace(basis, state=state))


def scores(model, images):
    return images.map(lambda x: model.predict(x).score).numpy()


def clusters(classes, size, width, noise=0.5, seed=0):
    """A model with training, test and OOD features like a ReLU network's. The OOD ones are of other classes."""
    random = np.random.RandomState(seed)
    centres = 2 * random.randn(2 * classes, width)

    def draw(labels, offset=0):
        return vectors((centres[labels + offset] + noise * random.randn(len(labels), width)).clip(0), labels)

    means = centres[:classes].clip(0)
    weight = (means - means.mean(0)) * 8 / width
    bias = -(weight * (means + means.mean(0)) / 2).sum(1)
    model = head_only(weight, bias - bias.mean())
    others = np.arange(200) % classes
    return model, draw(np.arange(classes * size) % classes), draw(others), draw(others, classes)


def write(path, text):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def words_of(page):
    """What a report says, without its markup, scripts and styles."""
    from bs4 import BeautifulSoup

    return BeautifulSoup(Path(page).read_text(encoding="utf-8"), "html.parser").get_text()


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def documented(name):
    """The example in the plugin guide that declares this name."""
    (block,) = [each for each in code_blocks("docs/plugins.md", "python") if f'name = "{name}"' in each]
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


def run(grid=None, **options):
    """A short, quiet run on the CPU, without MLflow."""
    defaults = {"out": "out", "seeds": 1, "epochs": 1, "tracking": "none", "devices": "cpu", "quiet": True}
    return bench.run(grid, **defaults | {"sections": "poster"} | options)


def planned(grid=None, **options):
    return GridRun(asked_grid(grid, **options), Console(quiet=True), download=False).plan


def command(*arguments, **popen):
    """Starts `python -m bench` in a process of its own."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | popen.pop("env", {})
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


def predictions_in(out):
    """Every stored prediction, as its bytes."""
    return {each.parent.name: each.read_bytes() for each in Path(out).glob("evaluations/*/predictions.safetensors")}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes_in(session):
    """The parent of each live process in a session, by process id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            state, parent, _, its_session = (folder / "stat").read_text().rpartition(") ")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                found[int(folder.name)] = int(parent)
    return found


def digit_folder(root, classes, count=20, start=0):
    """scikit-learn's digits as PNG files. `classes` has the digit for each folder's name."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    for name, digit in classes.items():
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(digits.images[digits.target == digit][start : start + count], start):
            Image.fromarray((15 * image).astype(np.uint8)).save(Path(root, name, f"{number}.png"))
    return Path(root).absolute()


def noise_bundle(path, count, classes=3, shape=(8, 8), seed=0, **extra):
    random = np.random.RandomState(seed)
    arrays = {"images": random.randint(256, size=(count, *shape), dtype=np.uint8), "labels": np.arange(count) % classes}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays | extra)
    return arrays | extra


@contextmanager
def doubles_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


CALLERS_PRECISIONS = [lambda: torch.autocast("cpu"), doubles_by_default]


def mixed_rows(count, seed=0):
    """Customers, who leave if they are young or on the basic plan. `spend` and `plan` have gaps."""
    import pandas as pd

    random = np.random.RandomState(seed)
    age, plan = random.randint(18, 80, count), random.choice(np.array(["basic", "pro", "007", None]), count)
    return pd.DataFrame(
        {
            "customer_id": [f"{seed}{number:05}" for number in range(count)],
            "age": age,
            "spend": np.where(random.rand(count) < 0.2, np.nan, random.gamma(2, 40, count).round(2)),
            "plan": plan,
            "member": random.rand(count) < 0.5,
            "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.randint(900, size=count), "D"),
            "churn": np.where((age < 30) | (plan == "basic"), "left", "stayed"),
        }
    )
