from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bench.cli import options


def run(
    grid: options.GridName = "demo",
    methods: Annotated[list[str] | None, Option(metavar="A,B", help="These rows instead of the grid's.")] = None,
    pairs: options.Pairs = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Run the seeds 0 to N-1.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Train each classifier for N epochs.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as lr=3e-4 or gan.width=8. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/GRID]")] = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
    devices: options.Devices = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Jobs at once.  [default: one a core, or up to four a GPU]")
    ] = None,
    tracking: Annotated[
        str | None,
        Option(metavar="URI|none", help="The MLflow store.  [default: MLFLOW_TRACKING_URI, or OUT/mlflow.db]"),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what is cached and what would run, with a time.")] = False,
) -> None:
    """Train what is missing, time it, and write the report."""
    from rich.console import Console

    from bench.jobs.grid import load_grid
    from bench.reporting.terminal import print_failures, say

    console = Console()
    asked = load_grid(grid).with_options(
        methods=methods,
        pairs=pairs,
        seeds=seeds,
        epochs=epochs,
        set=settings,
        out=out,
        data=data,
        plugins=plugins,
        devices=devices,
        workers=workers,
        tracking=tracking,
    )
    try:
        from bench.jobs.session import Session

        session = Session(asked, console, download=not dry_run)
        if dry_run:
            session.dry_run()
            return
        outcome = session.run()
    except KeyboardInterrupt:
        say(console, "\nInterrupted. What has finished is kept; run the same command to go on.")
        raise typer.Exit(130) from None
    print_failures(outcome.failures, outcome.results.out, console)
    raise typer.Exit(1 if outcome.failures else 0)
