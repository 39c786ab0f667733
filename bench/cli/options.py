"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bench.core.errors import BenchError

Out = Annotated[Path, Argument(metavar="OUT", help="A run folder, such as runs/demo.", show_default=False)]
GridName = Annotated[str, Option("--grid", metavar="NAME|FILE", help="A grid from `bench list`, or a .toml file.")]
Pairs = Annotated[list[str] | None, Option(metavar="A,B", help="These pairs instead of the grid's.")]
Methods = Annotated[list[str] | None, Option(metavar="A,B", help="These rows instead of the usual ones.")]
Seeds = Annotated[int | None, Option(metavar="N", help="Run N seeds, counted from 0.")]
FirstSeed = Annotated[int | None, Option(metavar="N", help="Count the seeds from N, to add to earlier results.")]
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
AnyGrid = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="A grid from `bench list`, or a .toml file.  [default: demo; own with --images]"),
]
RunFolder = Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/GRID, or runs/IMAGES]")]
Tracking = Annotated[
    str | None, Option(metavar="URI|none", help="The MLflow store.  [default: MLFLOW_TRACKING_URI, or OUT/mlflow.db]")
]
DryRun = Annotated[bool, Option("--dry-run", help="List what is cached and what would run, with a time.")]
Backbone = Annotated[str | None, Option(metavar="NAME", help="lenet, resnet18, mlp, or timm/NAME (pretrained).")]
ImageSize = Annotated[int | None, Option(metavar="N", help="Resize to N by N.  [default: 32, or a timm model's own]")]
Images = Annotated[Path | None, Option(metavar="DIR", help="Your images, with a folder for each class.")]
Ood = Annotated[list[Path] | None, Option(metavar="DIR", help="OOD test images for --images. Repeatable.")]
HoldOut = Annotated[list[str] | None, Option(metavar="A,B", help="Classes of --images to test as OOD, untrained.")]
ValOod = Annotated[Path | None, Option(metavar="DIR", help="OOD images that may choose the epoch, and tune.")]
TrainOod = Annotated[Path | None, Option(metavar="DIR", help="OOD images that the -av rows train on.")]
JobTimeout = Annotated[str | None, Option(metavar="TIME", help="Stop a job that runs longer, such as 90s, 30m or 2h.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on a Ray cluster: auto, or HOST:PORT.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run part I of N, counted from 1.")]


def for_grid(arguments: dict[str, Any], *others: str) -> dict[str, Any]:
    """A command's arguments, without those that are no option of a grid."""
    return {name: value for name, value in arguments.items() if name not in others}


def labels(given: list[str] | None) -> dict[str, str]:
    split = [text.partition("=") for text in given or ()]
    if faulty := [row + equals for row, equals, label in split if not label.strip()]:
        raise BenchError(f'--label takes ROW=TEXT, such as "edl=Evidential", not {faulty[0]!r}.')
    return {row: label.strip() for row, _, label in split}
