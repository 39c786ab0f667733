"""CSV files that are safe to open in a spreadsheet, and that still read after one has saved them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from bench.common import limits
from bench.common.errors import BenchError, canonical
from bench.common.files import read_text
from bench.common.words import listed

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")
_LINES_ABOVE_HEADER = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def write_frame(frame: "pd.DataFrame", path: Path) -> None:
    """Text that would run as a formula gets a leading apostrophe, and so does text that starts with one."""
    frame.map(_guarded).to_csv(path, index=False, lineterminator="\n")


def write_lines(lines: Iterable[Mapping[str, object]], stream: TextIO) -> None:
    """As `write_frame`, a line at a time, and without the seconds that pandas takes to import."""
    writer = csv.writer(stream, lineterminator="\n")
    for number, line in enumerate(lines):
        writer.writerows([*([] if number else [line]), map(_guarded, line.values())])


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
        return self.cells.get(column, "").strip().removeprefix("'")

    def number(self, column: str) -> float:
        """No value here reaches a thousand, so a comma can only be a decimal mark."""
        if not _NUMBER.fullmatch(self[column]):
            raise self.error(column, "must be a plain number, such as 0.95")
        return float(self[column].replace(",", "."))

    def error(self, column: str, fault: str) -> BenchError:
        ending = "" if fault.endswith("?") else "."
        return BenchError(f"{self.path}, line {self.number_in_file}: the {column} {self[column]!r} {fault}{ending}")


def read_lines(path: Path, needed: Sequence[str]) -> list[Line]:
    """The lines below the header, which may follow a title and be separated by commas, semicolons, tabs or bars."""
    if path.stat().st_size > limits.TABLE_BYTES:
        raise BenchError(
            f"{path} is over the limit of {limits.TABLE_BYTES >> 20} MiB. Give the results.csv of a report."
        )
    file_lines = io.StringIO(unicodedata.normalize("NFC", read_text(path)), newline="").readlines() or [""]
    mentions = [sum(name in _names([line])[0] for name in needed) for line in file_lines[:_LINES_ABOVE_HEADER]]
    above = mentions.index(max(mentions))
    try:
        reader = csv.reader(file_lines[above:], delimiter=_separator(file_lines[above]), skipinitialspace=True)
        header, rows = _names(next(reader, [])), [(above + reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise BenchError(f"{path} is not a CSV file ({error}). Save it as CSV, UTF-8.") from None
    if lacking := [name for name in needed if name not in header]:
        raise BenchError(f"{path} has no column {listed(lacking, 'or')}. Give the results.csv of a report.")
    lines = []
    for number, cells in rows:
        if not "".join(cells).strip() or _names(cells) == header:
            continue
        if "".join(cells[len(header) :]).strip() or any(name in needed for name in header[len(cells) :]):
            raise BenchError(
                f"{path}, line {number} has {len(cells)} cells where the header has {len(header)}. Remove the line if "
                "it is not a result, or save the file again as CSV."
            )
        lines.append(Line(path, number, dict(zip(header, cells, strict=False))))
    if not lines:
        raise BenchError(f"{path} has a header and no results. Give the results.csv of a report.")
    return lines


def _names(cells: Sequence[str]) -> list[str]:
    return [canonical(cell).replace("-", "_") for cell in cells]


def _separator(header: str) -> str:
    return csv.Sniffer().sniff(header, ",;\t|").delimiter
