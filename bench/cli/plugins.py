"""The commands that list, start and check plugins, and that fetch the pairs' data."""

from typing import Annotated, Any, Literal

from typer import Exit, Typer

from bench.cli import options
from bench.cli.options import argument, terminal

new = Typer(help="Start a plugin from a file that already runs.", no_args_is_help=True, rich_markup_mode=None)
data = Typer(help="Download the pairs' data, or describe it.", no_args_is_help=True, rich_markup_mode=None)


def listing(
    word: Annotated[str, argument("Only what mentions this, such as conformal.")] = "",
    plugins: options.Plugins = None,
) -> None:
    """List the methods and augmentations with their parameters, and the pairs, backbones, grids and reports."""
    from bench.plugins.registry import Registry
    from bench.workflows.catalogue import print_catalogue

    print_catalogue(Registry(plugins or ()), terminal(), word)


@options.takes(["set", "plugins"])
def check(
    name: Annotated[str, argument("A method, an augmentation or a network from `bench list`.")],
    **given: Any,
) -> None:
    """Test a method, an augmentation or a network against the contract, in seconds."""
    from bench.config.grid import Grid
    from bench.workflows.authoring.check import print_checks

    passed = print_checks(name, Grid("check").with_options(**given), terminal())
    raise Exit(0 if passed else 1)


@new.command()
def method(name: Annotated[str, argument("Such as my-method.")]) -> None:
    """Write methods/NAME.py in the current directory. It never overwrites a file."""
    _write("method", name, "Edit it, test it with `bench check {name}`, then compare it with `bench run`.")


@new.command()
def augmentation(name: Annotated[str, argument("Such as my-noise.")]) -> None:
    """Write augmentations/NAME.py in the current directory. It never overwrites a file."""
    _write("augmentation", name, "Edit it, test it with `bench check {name}`, then use it with `--set augment={name}`.")


@new.command()
def network(name: Annotated[str, argument("Such as my-net.")]) -> None:
    """Write backbones/NAME.py in the current directory. It never overwrites a file."""
    _write("network", name, "Edit it, test it with `bench check {name}`, then use it with `--backbone {name}`.")


@new.command()
def metric(name: Annotated[str, argument("Such as top-2.")]) -> None:
    """Write metrics/NAME.py in the current directory. It never overwrites a file."""
    _write("metric", name, "Edit it; `bench report OUT` then adds it to the stored runs, under “More metrics”.")


def _write(kind: Literal["method", "augmentation", "network", "metric"], written: str, next_step: str) -> None:
    from bench.plugins.registry import Registry
    from bench.workflows.authoring.scaffold import write_plugin

    name, path = write_plugin(kind, written, Registry())
    print(f"Wrote {path}. {next_step.format(name=name)}")


@data.command()
@options.takes(["pairs", "data", "plugins"])
def fetch(grid: options.GridName = "full", **given: Any) -> None:
    """Download and bundle what a grid's pairs need, once."""
    _describe(grid, given, download=True)


@data.command()
@options.takes(["pairs", "data", "plugins"])
def info(grid: options.GridName = "full", **given: Any) -> None:
    """Show counts, fingerprints and caveats, and draw a contact sheet. It downloads nothing."""
    _describe(grid, given, download=False)


def _describe(grid: str, given: dict[str, Any], *, download: bool) -> None:
    from bench.config.grid import load_grid
    from bench.workflows.catalogue import print_data

    if not print_data(load_grid(grid).with_options(**given), terminal(), download=download):
        raise Exit(1)
