"""`bench.run` and `bench.load`."""

import inspect
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.common.files import expanded, paths_in
from bench.common.signatures import add_keywords
from bench.config.options import RUN_OPTIONS
from bench.plugins.registry import Registry
from bench.results.measures import metrics_in
from bench.results.results import Results


def run(grid: str | Path | None = None, *, quiet: bool = False, **options: Any) -> Results:
    """What `bench run` does, with its options as keywords.

    Bad input raises `BenchError` before any job starts. A failed job does not raise: see the frame's `status`.
    """
    inspect.signature(run).bind(**options)
    from rich.console import Console

    from bench.config.grid import asked_grid
    from bench.reporting.terminal import print_failures
    from bench.workflows.run import GridRun

    console = Console(quiet=quiet)
    outcome = GridRun(asked_grid(grid, **options), console).run()
    print_failures(outcome.failures, outcome.results.out, console)
    for failure in outcome.unavailable if quiet else ():
        # The frame has no line for a pair without data, so nothing else would show it.
        warnings.warn(f"{failure.job}: {failure.cause}", stacklevel=2)
    return outcome.results


add_keywords(run, dict.fromkeys(RUN_OPTIONS, Any))


def load(out: str | Path, *, plugins: Sequence[str | Path] | str | Path | None = None) -> Results:
    """The results stored in a run folder. It needs no data set and no torch; `plugins` adds metrics."""
    return Results(expanded(out), metrics=metrics_in(Registry(paths_in(plugins))))
