"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Out = Annotated[Path, Argument(metavar="OUT", help="A run folder, such as runs/demo.", show_default=False)]
GridName = Annotated[str, Option("--grid", metavar="NAME|FILE", help="A grid from `bench list`, or a .toml file.")]
Pairs = Annotated[list[str] | None, Option(metavar="A,B", help="These pairs instead of the grid's.")]
Data = Annotated[
    Path | None, Option(metavar="DIR", help="The data folder.  [default: BENCH_DATA, or your cache folder]")
]
Plugins = Annotated[list[Path] | None, Option(metavar="PATH", help="A plugin file or a folder of them. Repeatable.")]
Devices = Annotated[
    str | None, Option(metavar="LIST", help="cpu, cuda, or GPU numbers such as 0,1.  [default: every GPU, else cpu]")
]
