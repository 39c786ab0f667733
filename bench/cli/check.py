from typing import Annotated

import typer

from bench.cli import options


def check(
    name: Annotated[str, typer.Argument(help="A method from `bench list`.", show_default=False)],
    settings: options.Settings = None,
    plugins: options.Plugins = None,
) -> None:
    """Test a method against the contract, in seconds."""
    from rich.console import Console

    from bench.authoring.verdicts import print_checks
    from bench.jobs.grid import Grid

    passed = print_checks(name, Grid("check").with_options(set=settings, plugins=plugins), Console())
    raise typer.Exit(0 if passed else 1)
