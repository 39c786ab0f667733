"""The commands that run jobs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from bench.cli import options
from bench.cli.options import argument, terminal
from bench.config.options import RUN_OPTIONS
from bench.execution.fork_server import start_early

if TYPE_CHECKING:
    from bench.store.folder import Failure

Objective = Annotated[
    str | None,
    Option(
        metavar="auroc|id-only",
        help="Validation AUROC above an accuracy floor, or validation NLL.  [default: auroc, given OOD images]",
    ),
]
Floor = Annotated[
    float | None, Option(metavar="SHARE", help="The accuracy floor of auroc.  [default: 95% of Ordinary's]")
]


@options.takes(RUN_OPTIONS)
def run(context: Context, grid: options.AnyGrid = None, dry_run: options.DryRun = False, **given: Any) -> None:
    """Train what is missing, time it, and write the report."""
    with _resumable():
        from bench.config.grid import asked_grid

        # A mistake in the options is reported before the slow import.
        asked = asked_grid(grid, **given)
        if context.obj is options.OWN_PROCESS and asked.workers != 0 and not asked.ray:
            start_early()
        from bench.workflows.run import GridRun

        grid_run = GridRun(asked, terminal(), download=not dry_run)
        if dry_run:
            grid_run.dry_run()
        else:
            _finish(grid_run.run().failures, grid_run.store.root)


@options.takes(name for name in RUN_OPTIONS if name not in ("seeds", "first_seed", "shard", "sections", "sweep"))
def tune(
    grid: options.AnyGrid = None,
    trials: Annotated[int, Option(metavar="N", help="Trials for each row on each pair.")] = 20,
    objective: Objective = None,
    min_accuracy: Floor = None,
    seeds: Annotated[int | None, Option(metavar="N", help="The tuned grid's seeds. A trial has one.")] = None,
    fixed_network: Annotated[bool, Option("--fixed-network", help="Search only derived rows' own parameters.")] = False,
    grid_search: Annotated[
        bool, Option("--grid-search", help="Try each detector's published grid, on a fixed network.")
    ] = False,
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Search each row's parameters with the same budget, and write a grid of the best."""
    with _resumable():
        from bench.config.grid import asked_grid

        asked = asked_grid(grid, seeds=seeds, **given)
        from bench.workflows.tuning.tuner import Tuner

        tuner = Tuner(
            asked, terminal(), trials, objective, min_accuracy, fixed_network, grid_search, download=not dry_run
        )
        if dry_run:
            tuner.dry_run()
            return
        searches = tuner.run()
        tuner.print_summary(searches)
        raise Exit(0 if all(search.best for search in searches) and not tuner.unavailable else 1)


@options.takes(["methods", "seeds", "epochs", "set", "data", "plugins", "devices", "workers"])
def study(
    name: Annotated[str, argument("synthetic, disentangle or lambda.")],
    pairs: Annotated[str | None, Option(metavar="NAME", help="The pair to study.  [default: digits]")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/studies]")] = None,
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Test how well aleatoric and epistemic uncertainty are separated, and write a page and a CSV."""
    with _resumable():
        from bench.workflows.studies.page import run_study

        made = run_study(name, terminal(), dry_run=dry_run, pairs=pairs, out=out, **given)
        _finish(made.failures, made.store.root)


def time(out: options.Out, devices: options.Devices = None, plugins: options.Plugins = None) -> None:
    """Measure inference again, on a device that is idle."""
    from bench.plugins.registry import Registry
    from bench.workflows.timings import time_again

    with _resumable():
        _finish(time_again(out, devices or "auto", Registry(plugins or ()), terminal()), out)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("\nInterrupted. What has finished is kept; run the same command to resume.")
        raise Exit(130) from None


def _finish(failures: Sequence["Failure"], out: Path) -> None:
    from bench.reporting.terminal import print_failures

    print_failures(failures, out, terminal())
    raise Exit(1 if failures else 0)
