"""What the manual shows is public, so its examples run and its names exist.

The plugin guide's examples run in `tests/methods/test_contract.py`, those for exports in `tests/shipping`, and those
of `bench.evaluate` in `tests/live/test_examples.py`.
"""

import re
import shutil
from dataclasses import fields, is_dataclass
from functools import reduce

import pytest
import torch
import typer.main

import bench
from bench.cli import app
from tests.support import ROOT, code_blocks, head_only, planned, run, write

MANUAL = "\n".join(
    page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if page.stem != "architecture"
)


def test_the_python_example_prints_the_metrics_of_its_run(small_demo, monkeypatch, capsys):
    shutil.copytree(small_demo.out, "runs/demo")
    short = {"seeds": 1, "epochs": 3, "tracking": "none", "sections": "poster", "quiet": True}
    whole = bench.run
    monkeypatch.setattr(
        bench, "run", lambda grid, set, **given: whole(grid, set=set | {"gan.epochs": 1}, **given | short)
    )
    exec(code_blocks("docs/python.md", "python")[-1], names := {"bench": bench})
    values = {each.metric: each.value for each in names["run"].measurements if each.selection == "id-only"}
    ece, fpr95 = map(float, capsys.readouterr().out.splitlines()[-1].split())
    assert (ece, fpr95) == pytest.approx((values["ece"], values["fpr95_ood"]))


def test_the_grid_file_plans_its_rows():
    (example,) = code_blocks("docs/commands.md", "toml")
    runs = {each.row: each for each in planned(write("grid.toml", example)).runs if not each.sweep_of}
    assert list(runs) == ["ordinary", "ae-dnn-av", "ae-dnn-bold", "ae-dnn-ensemble"]
    assert (runs["ae-dnn-bold"].params["lam"], runs["ae-dnn-bold"].recipe["lr"]) == (0.5, 3e-3)
    assert [parent.method for parent in runs["ae-dnn-ensemble"].model.parents] == ["ae-dnn"] * 3
    assert {(each.recipe["epochs"], each.recipe["batch_size"]) for each in runs.values()} == {(10, 32)}


def test_the_network_example_trains():
    (example,) = code_blocks("docs/networks.md", "python")
    write("backbones/mine.py", example)
    layers = "nn.Flatten(), nn.Linear(3072, 16), nn.ReLU(), nn.Linear(16, classes)"
    write("my_models.py", f"from torch import nn\n\ndef MyNet(classes):\n    return nn.Sequential({layers})\n")
    frame = run(methods="ordinary", backbone="mine", epochs=5).frame
    assert frame.query("metric == 'accuracy'").value.min() > 0.6


def test_every_name_that_the_manual_shows_exists(small_demo):
    comparison, model = small_demo.comparisons[0], head_only(torch.eye(2))
    objects = {
        **{name: getattr(bench, name) for name in bench.__all__},
        "bench": bench,
        "results": small_demo,
        "comparison": comparison,
        "row": comparison.rows[0],
        "run": small_demo.runs[0],
        "basis": bench.Basis([model], 2),
        "net": model.net,
        "batch": bench.Batch(torch.ones(1), torch.ones(1), torch.ones(1), pictures=torch.ones(1)),
        "model": bench.Classifier,
    }
    # A file such as `results.csv` is no attribute.
    shown = set(re.findall(rf"`({'|'.join(objects)})((?:\.(?!(?:csv|json|onnx|py|toml|safetensors)\b)\w+)+)", MANUAL))
    assert len(shown) > 60
    assert [root + path for root, path in sorted(shown) if not has(objects[root], path.split(".")[1:])] == []


def has(owner, names):
    *above, last = names
    owner = reduce(getattr, above, owner)
    return hasattr(owner, last) or (is_dataclass(owner) and last in [each.name for each in fields(owner)])


def test_every_option_that_the_commands_page_shows_exists():
    def options(command):
        own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        return own.union(*map(options, getattr(command, "commands", {}).values()))

    shown = set(re.findall(r"(?<=[` ])--[a-z][a-z-]*", (ROOT / "docs/commands.md").read_text(encoding="utf-8")))
    assert len(shown) > 30
    assert shown - options(typer.main.get_command(app)) - {"--help"} == set()
