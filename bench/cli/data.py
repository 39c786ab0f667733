from pathlib import Path

import typer

from bench.cli import options

app = typer.Typer(help="Download the pairs' data, or describe it.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    grid: options.GridName = "full",
    pairs: options.Pairs = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
) -> None:
    """Download and bundle what a grid's pairs need, once."""
    _describe(grid, pairs, data, plugins, download=True)


@app.command()
def info(
    grid: options.GridName = "full",
    pairs: options.Pairs = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
) -> None:
    """Show counts, fingerprints and caveats, and draw a contact sheet. It downloads nothing."""
    _describe(grid, pairs, data, plugins, download=False)


def _describe(
    grid: str, pairs: list[str] | None, data: Path | None, plugins: list[Path] | None, *, download: bool
) -> None:
    from rich.console import Console

    from bench.cli.catalogue import print_data
    from bench.jobs.grid import load_grid

    print_data(load_grid(grid).with_options(pairs=pairs, data=data, plugins=plugins), Console(), download=download)
