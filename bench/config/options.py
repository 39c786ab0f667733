"""The options of `run`. Each field of `Options` is a flag, a key of grid files and a keyword of `bench.run`."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bench.common import limits
from bench.config import readers
from bench.core.roles import USUAL_SELECTIONS, Selection


@dataclass(frozen=True)
class Option:
    read: readers.Reader
    typed_as: Any
    """Its type on the command line. A list can be repeated."""
    metavar: str
    help: str
    local: bool = False
    """It says how or where to run, and not what, so a tuned grid leaves it out."""


def _option(default: object, read: readers.Reader, typed_as: Any, metavar: str, help: str, local: bool = False) -> Any:
    return field(default=default, metadata={"option": Option(read, typed_as, metavar, help, local)})


def _names(help: str, default: Sequence[str] = ()) -> Any:
    return _option(default, readers.names, list[str], "A,B", help)


def _paths(metavar: str, help: str) -> Any:
    return _option((), readers.paths, list[Path], metavar, f"{help} Repeatable.")


def _folder(help: str) -> Any:
    return _option(None, readers.path, Path, "DIR", help)


def _file(help: str) -> Any:
    return _option(None, readers.file, Path, "FILE", help)


def _column(help: str) -> Any:
    return _option(None, readers.column, str, "COL", help)


def _number(default: int | None, low: int, high: int, help: str, *, meaning: str = "", local: bool = False) -> Any:
    return _option(default, readers.whole_number(low, high, meaning), int, "N", help, local)


def _local(read: readers.Reader, metavar: str, help: str, default: str | None = None) -> Any:
    return _option(default, read, str, metavar, help, local=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    methods: Sequence[str] = _names("These rows instead of the usual ones.")
    pairs: Sequence[str] = _names("These pairs instead of the grid's.", ("digits",))
    seeds: int = _number(3, 1, 10_000, "Run N seeds, counted from 0.", meaning="(the number of seeds)")
    first_seed: int = _number(0, 0, 1_000_000, "Count the seeds from N, to add to earlier results.")
    image_size: int | None = _number(
        None, 8, limits.IMAGE_SIZE, "Resize to N by N.  [default: the network's own, else the pair's]"
    )
    weights: Sequence[Path] = _option(
        (), readers.files, list[Path], "FILE", "A checkpoint of --backbone. Repeatable: each file is one seed."
    )
    sweep: str | None = _option(None, readers.sweep, str, "KEY=A,B", "A row for each value of a setting, and a figure.")
    selections: Sequence[Selection] = _option(
        USUAL_SELECTIONS,
        readers.selections,
        list[str],
        "A,B",
        "Which epochs to keep: id-only, accuracy, last or paper. The first leads the report.",
    )
    labels: Path | None = _file(
        "A table for --images, with the columns file and label, and optionally split and group."
    )
    test: Path | None = _file("A second table of --features or --texts, which is the test set.")
    target: str | None = _column("The column of classes.  [default: label]")
    id: str | None = _column("The column that names each row. It is no feature, and predict repeats it.")
    group: str | None = _column("The column that tells which rows share a source.  [default: group]")
    ignore: Sequence[str] = _names("Columns to leave out.")
    columns: Sequence[str] = _names("The names of the columns, for a table without a header.")
    ood: Sequence[Path] = _paths("PATH", "OOD test data: a folder for --images, else a file.")
    hold_out: Sequence[str] = _option(
        (), readers.texts, list[str], "A,B", "Classes of your data to leave out of training, and test as OOD."
    )
    val_ood: Path | None = _folder("OOD data for choosing the epoch and for tuning.")
    train_ood: Path | None = _folder("OOD data that the -av rows train on.")
    shifted: Sequence[Path] = _paths("DIR", "More test data of the same classes, such as images at night.")
    corruptions: bool = _option(
        False, readers.switch, bool, "", "Also test on noisy, blurred and other corrupted copies."
    )
    out: Path | None = _folder("The run folder.  [default: runs/GRID, or named after your data]")
    data: Path | None = _folder("The data folder.  [default: BENCH_DATA, or your cache folder]")
    plugins: Sequence[Path] = _paths("PATH", "A plugin file or a folder of them.")
    devices: str = _local(
        readers.joined, "LIST", "cpu, cuda, mps, or GPU numbers such as 0,1.  [default: every GPU, else cpu]", "auto"
    )
    workers: int | None = _number(
        None,
        0,
        4096,
        "Jobs at once. With 0 they run in this process.  [default: one per core, or up to four per GPU]",
        local=True,
    )
    stack: int = _number(1, 1, 1000, "Train up to N seeds or members of a row as one network.", local=True)
    job_timeout: float | None = _local(readers.seconds, "TIME", "Stop a job that runs longer, such as 90s, 30m or 2h.")
    ray: str | None = _local(readers.text, "ADDRESS", "Run the jobs on a Ray cluster: auto, or HOST:PORT.")
    shard: tuple[int, int] | None = _local(readers.shard, "I/N", "Run part I of N, counted from 1.")
    tracking: str | None = _local(
        readers.text, "URI|none", "The MLflow store.  [default: MLFLOW_TRACKING_URI, or OUT/mlflow.db]"
    )
    sections: Sequence[str] = _names("Only these sections of the report.")


def _kinds_of_input() -> Iterator[dict[str, Any]]:
    """Each kind's literal attributes. They are read from its source, since importing it takes NumPy."""
    for path in sorted(Path(__file__).parents[1].glob("data/kinds/[!_.]*")):
        module = ast.parse((path / "__init__.py" if path.is_dir() else path).read_bytes())
        for body in (node.body for node in module.body if isinstance(node, ast.ClassDef)):
            assigned = {ast.unparse(line.targets[0]): line.value for line in body if isinstance(line, ast.Assign)}
            if "option" in assigned:
                yield {key: each.value for key, each in assigned.items() if isinstance(each, ast.Constant)}


INPUT_OPTIONS = {
    each["option"]: Option(readers.path, Path, each.get("metavar", "FILE"), each["help"]) for each in _kinds_of_input()
}
"""Those that name the user's own data, such as `images`."""
OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Options)} | INPUT_OPTIONS

# These change the recipe and the methods' parameters, so their values are checked when the rows are resolved.
SETTING_OPTIONS = {
    "epochs": Option(readers.setting, int, "N", "Train each classifier for N epochs."),
    "backbone": Option(
        readers.setting, str, "NAME", "A network from `bench list`, timm/NAME, torchvision/NAME or hf/NAME."
    ),
    "set": Option(readers.assignments, list[str], "KEY=VALUE", "Such as lr=3e-4 or gan.width=8. Repeatable."),
}

RUN_OPTIONS = OPTIONS | SETTING_OPTIONS


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
