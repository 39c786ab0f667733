"""`bench.run`, `bench.load` and `bench.evaluate`."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api.results import FolderResults
from bench.common.files import expanded
from bench.common.signatures import add_keywords
from bench.config.options import RUN_OPTIONS
from bench.plugins.registry import Plugins, Registry

if TYPE_CHECKING:
    from bench.api.in_memory import MemoryResults


def run(grid: str | Path | None = None, *, quiet: bool = False, **options: Any) -> FolderResults:
    """What `bench run` does, with its options as keywords. `methods`, `pairs` and `backbone` also take classes.

    Bad input raises `BenchError` before any job starts. A failed job does not raise: see the frame's `status`.
    """
    inspect.signature(run).bind(**options)
    from rich.console import Console

    from bench.config.grid import asked_grid
    from bench.reporting.terminal import print_failures
    from bench.workflows.run import GridRun

    console = Console(quiet=quiet)
    outcome = (command := GridRun(asked_grid(grid, **options), console)).run()
    print_failures(outcome.failures, outcome.results.out, console)
    for failure in outcome.unavailable if quiet else ():
        # The frame has no line for a pair without data, so nothing else would show it.
        warnings.warn(f"{failure.job}: {failure.cause}", stacklevel=2)
    return FolderResults(outcome.results.out, command.registry, command.view)


add_keywords(run, dict.fromkeys(RUN_OPTIONS, Any))


def load(out: str | Path, *, plugins: Plugins = None) -> FolderResults:
    """The results stored in a run folder. It needs no data set and no torch; `plugins` adds files or classes."""
    return FolderResults(expanded(out), Registry.having(plugins))


def evaluate(
    model: Any,
    *,
    test: Any,
    train: Any = None,
    val: Any = None,
    ood: Any = None,
    methods: Any = None,
    val_ood: Any = None,
    train_ood: Any = None,
    shifted: Any = None,
    calibration: Any = None,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    head: Any = None,
    device: Any = None,
    seeds: int = 1,
    plugins: Plugins = None,
    quiet: bool = False,
) -> "MemoryResults":
    """Compares methods on a classifier in memory. It leaves the model as it is, and writes nothing.

    `model` is an `nn.Module` that gives logits, or an estimator with `predict_proba`. A set of samples is a DataLoader,
    a Dataset or `(x, y)`, and `ood` and `shifted` take a dict of named sets. `methods` takes names, classes and
    instances; by default it is every post-hoc row that needs no further pass over the samples.
    """
    from bench.api.in_memory import evaluated

    sets = {"train": train, "val": val, "test": test, "calibration": calibration, "ood": ood, "shifted": shifted}
    sets |= {"val_ood": val_ood, "train_ood": train_ood}
    return evaluated(model, sets, methods, set, head, device, seeds, Registry.having(plugins), quiet=quiet)
