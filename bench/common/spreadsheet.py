"""CSV files that are safe to open in a spreadsheet, and that still read after one has saved them."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.tables import Table

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def write_frame(frame: "pd.DataFrame", path: Path) -> None:
    """Text that would run as a formula gets a leading apostrophe, and so does text that starts with one."""
    frame.map(_guarded).to_csv(path, index=False, lineterminator="\n")


def write_lines(lines: Iterable[Mapping[str, object]], stream: TextIO) -> None:
    """As `write_frame`, a line at a time, and without the seconds that pandas takes to import."""
    writer = csv.writer(stream, lineterminator="\n")
    for number, line in enumerate(lines):
        writer.writerows([*([] if number else [line]), map(_guarded, line.values())])


def read_written(path: Path) -> Iterator[dict[str, str]]:
    """The lines that `write_lines` wrote."""
    with path.open(encoding="utf-8", errors="replace", newline="") as stream:
        for line in csv.DictReader(stream):
            yield {column: str(cell).removeprefix("'") for column, cell in line.items()}


def _guarded(cell: object) -> object:
    if isinstance(cell, float):
        # Adding zero takes the sign off -0.0.
        return cell + 0.0
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_START) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


@dataclass(frozen=True)
class Line:
    path: Path
    number_in_file: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty where the file has no such column."""
        return self.cells.get(column, "").removeprefix("'")

    def number(self, column: str) -> float:
        """No value here reaches a thousand, so a comma can only be a decimal mark."""
        if not _NUMBER.fullmatch(self[column]):
            raise self.error(column, "must be a plain number, such as 0.95")
        return float(self[column].replace(",", "."))

    def error(self, column: str, fault: str) -> BenchError:
        ending = "" if fault.endswith("?") else "."
        return BenchError(f"{self.path}, line {self.number_in_file}: the {column} {self[column]!r} {fault}{ending}")


def read_lines(path: Path, needed: Sequence[str]) -> list[Line]:
    lines, fix = [], "Give the results.csv of a report."
    for frame in Table(path, needed, most_bytes=limits.TABLE_BYTES, fix=fix).frames():
        names = list(frame.columns)
        for number, cells in zip(frame.index, frame.to_numpy(object), strict=True):
            lines.append(Line(path, number, dict(zip(names, cells, strict=True))))
    if not lines:
        raise BenchError(f"{path} has a header and no results. {fix}")
    return lines
