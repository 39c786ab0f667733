from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options
from bench.cli.endings import finish, resumable


def run(
    grid: options.GridName = "demo",
    methods: options.Methods = None,
    pairs: options.Pairs = None,
    seeds: options.Seeds = None,
    epochs: options.Epochs = None,
    settings: options.Settings = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/GRID]")] = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
    devices: options.Devices = None,
    workers: options.Workers = None,
    tracking: Annotated[
        str | None,
        Option(metavar="URI|none", help="The MLflow store.  [default: MLFLOW_TRACKING_URI, or OUT/mlflow.db]"),
    ] = None,
    sections: options.Sections = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what is cached and what would run, with a time.")] = False,
) -> None:
    """Train what is missing, time it, and write the report."""
    from rich.console import Console

    from bench.jobs.grid import load_grid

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
        sections=sections,
    )
    with resumable():
        from bench.jobs.session import Session

        session = Session(asked, console, download=not dry_run)
        if dry_run:
            session.dry_run()
        else:
            finish(session.run().failures, session.store.root, console)
