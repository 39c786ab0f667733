"""What several commands share: options, and the terminal."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from bench.common.files import expanded
from bench.common.signatures import add_keywords
from bench.config.options import RUN_OPTIONS, flag

if TYPE_CHECKING:
    from rich.console import Console

Command = TypeVar("Command")
OWN_PROCESS = object()
"""The `obj` of a command's context where the process ends with that command."""


def terminal() -> "Console":
    from rich.console import Console

    return Console()


def argument(help: str, **options: Any) -> Any:
    return Argument(help=help, show_default=False, **options)


def _option(name: str) -> Any:
    return Option(flag(name), metavar=RUN_OPTIONS[name].metavar, help=RUN_OPTIONS[name].help)


def takes(names: Iterable[str]) -> Callable[[Command], Command]:
    """Gives a command these options of `run`, which reach it as `**given`."""

    def decorate(command: Command) -> Command:
        add_keywords(command, {name: Annotated[RUN_OPTIONS[name].typed_as | None, _option(name)] for name in names})
        return command

    return decorate


Out = Annotated[Path, argument("A run folder, such as runs/demo.", metavar="OUT", callback=expanded)]
GridName = Annotated[str, Option("--grid", metavar="NAME|FILE", help="A grid from `bench list`, or a .toml file.")]
AnyGrid = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="A grid from `bench list`, or a .toml file.  [default: demo; own or text with your data]",
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="List what is cached and what would run, with a time.")]
Plugins = Annotated[list[Path] | None, _option("plugins")]
Devices = Annotated[str | None, _option("devices")]
Sections = Annotated[list[str] | None, _option("sections")]
Tracking = Annotated[str | None, _option("tracking")]
