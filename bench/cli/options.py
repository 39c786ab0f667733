"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.core.errors import BenchError

Out = Annotated[Path, Argument(metavar="OUT", help="A run folder, such as runs/demo.", show_default=False)]
GridName = Annotated[str, Option("--grid", metavar="NAME|FILE", help="A grid from `bench list`, or a .toml file.")]
Pairs = Annotated[list[str] | None, Option(metavar="A,B", help="These pairs instead of the grid's.")]
Methods = Annotated[list[str] | None, Option(metavar="A,B", help="These rows instead of the usual ones.")]
Seeds = Annotated[int | None, Option(metavar="N", help="Run the seeds 0 to N-1.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Train each classifier for N epochs.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as lr=3e-4 or gan.width=8. Repeatable.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Jobs at once.  [default: one a core, or up to four a GPU]")]
Data = Annotated[
    Path | None, Option(metavar="DIR", help="The data folder.  [default: BENCH_DATA, or your cache folder]")
]
Plugins = Annotated[list[Path] | None, Option(metavar="PATH", help="A plugin file or a folder of them. Repeatable.")]
Devices = Annotated[
    str | None, Option(metavar="LIST", help="cpu, cuda, or GPU numbers such as 0,1.  [default: every GPU, else cpu]")
]
Sections = Annotated[list[str] | None, Option(metavar="A,B", help="Only these sections of the report.")]


def names(given: list[str] | None) -> list[str]:
    return [name.strip() for name in ",".join(given or ()).split(",") if name.strip()]


def labels(given: list[str] | None) -> dict[str, str]:
    split = [text.partition("=") for text in given or ()]
    if faulty := [row + equals for row, equals, label in split if not label.strip()]:
        raise BenchError(f'--label takes ROW=TEXT, such as "edl=Evidential", not {faulty[0]!r}.')
    return {row: label.strip() for row, _, label in split}
