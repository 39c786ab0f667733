"""Every output of every row on a device beside the CPU, for the simulated device and for `make gpu-check`."""

import shutil
from pathlib import Path

import numpy as np
import torch
from rich.console import Console

import bench
from bench.config.grid import asked_grid, load_grid
from bench.execution.scheduler import missing
from bench.plugins.registry import Registry
from bench.tasks.context import Context
from bench.training.devices import exact
from bench.workflows.run import GridRun

OUTPUTS = ("probs", "score", "aleatoric", "epistemic", "sets")
# As shares of an output's spread over the samples. Other draws move single samples, so there the means are compared.
SAME_WEIGHTS, TRAINED_APART, OTHER_DRAWS = 0.01, 0.1, 0.3
SHORT = {"gan.width": 2, "gan.epochs": 1, "ensembles.members": 2}
# The first three draw on the device, and in the others a batch norm on dead features magnifies rounding. Two seeds
# differ by six spreads and more.
UNSTEADY, UNSTEADY_APART = {"dropout", "outlier-odds", "swag", "duq", "posterior-network"}, 2
CPU = torch.device("cpu")


def every_row():
    grids = map(load_grid, ("field", "post-hoc", "one-network", "calibration"))
    rows = dict.fromkeys(name for grid in grids for name in grid.methods)
    return [*rows, *(name for name in Registry().methods if name not in (*rows, "pn", "ae-dnn"))]


def gaps(ours, theirs, *, draws=False):
    """For each output of two lists of predictions. A fiftieth of the samples may lie at a step of a method's score."""
    found = {}
    for name in OUTPUTS:
        values = [[getattr(each, name) for each in side] for side in (ours, theirs)]
        if (values[0][0] is None) != (values[1][0] is None):
            found[name] = np.inf
        elif values[0][0] is not None:
            a, b = (np.concatenate(each).astype(float).reshape(sum(map(len, each)), -1) for each in values)
            gap = np.abs((a - b).mean(0)).max() if draws else np.quantile(np.abs(a - b).max(1), 0.98)
            found[name] = float(gap / (b.std(0).max() + 1e-3 * np.abs(b).max() + 1e-12))
    return found


def verdict(found, tolerance):
    """The output that differs most, its gap, and whether that passes."""
    worst = max(found, key=found.get)
    return [worst, f"{found[worst]:.1e}", "agrees" if found[worst] <= tolerance else "FAILED"]


def compute(device, out, **options):
    """What the folder lacks, in this process. A job that fails leaves its cause under its key."""
    options = {"epochs": 2, "seeds": 1, "tracking": "none", "devices": "cpu"} | options
    session = GridRun(asked_grid("field", out=out, set=SHORT, **options), Console(quiet=True))
    context = Context(session.store, device, session.registry.files, {"device": device.type}, lambda _: None, print)
    causes = {}
    with session.writing(), exact(device):
        session.record()
        for job in missing(session.plan.jobs, session.store):
            try:
                job.task.run(context)
            except Exception as error:
                causes[job.key] = f"{type(error).__name__}: {error}".partition("\n")[0]
    runs = bench.load(out).runs
    return {run.spec.row: next((causes[key] for key in run.spec.jobs if key in causes), run) for run in runs}


def beside_the_cpu(there, here, rule):
    """A line for each row of `there`. `rule` gives a run's tolerance."""
    lines = []
    for row, ours in there.items():
        if cause := next((each for each in (ours, here[row]) if isinstance(each, str)), None):
            lines.append([row, "", "", f"FAILED: {cause}"])
            continue
        places = [(selection, role) for selection, sets in ours.spec.evaluations.items() for role in sets]
        both = ([run.predictions(*place) for place in places] for run in (ours, here[row]))
        lines.append([row, *verdict(gaps(*both, draws=rule(ours) == OTHER_DRAWS), rule(ours))])
    return lines


def from_the_same_weights(device, **options):
    """The CPU trains. Both then derive and predict, so that no difference in training can hide one in an output."""
    here = compute(CPU, "here", **options)
    shutil.copytree("here", "there", ignore=shutil.ignore_patterns("evaluations", "features"))
    models = (model for run in here.values() if not isinstance(run, str) for model in run.spec.model.lineage())
    for fit in {model.fit for model in models if model.parents}:
        shutil.rmtree(Path("there", fit))
    methods = Registry(options.get("plugins", ())).methods

    def rule(run):
        draws = any(methods[each.method].plugin(**each.params).stochastic for each in run.spec.model.lineage())
        return OTHER_DRAWS if draws else SAME_WEIGHTS

    return beside_the_cpu(compute(device, "there", **options), here, rule)


def after_training(train):
    """`train` gives the runs of those rows from the device. It follows `from_the_same_weights`, for the CPU's."""
    here = {each.spec.row: each for each in bench.load("here").runs if not each.spec.model.parents}

    def rule(run):
        return UNSTEADY_APART if run.spec.model.method in UNSTEADY or "gen" in run.spec.ood else TRAINED_APART

    return beside_the_cpu(train(list(here)), here, rule)
