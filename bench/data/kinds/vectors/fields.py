"""The columns of a table that a model takes, and how their cells become numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bench.common import date_cells
from bench.common.number_cells import MISSING, numbers_of, plain_cells
from bench.common.tables import as_text
from bench.data.own.spellings import half_width, plain_number

if TYPE_CHECKING:
    import pandas as pd

YES, NO = ("true", "yes", "t", "y", "1", "1.0"), ("false", "no", "f", "n", "0", "0.0")
UNSEEN = -1
"""The code of a category that the field does not have."""


@dataclass(frozen=True)
class Field:
    name: str
    type: Literal["number", "boolean", "category", "date", "embedding"] = "number"
    categories: Sequence[str] = ()
    """As `category_key` spells them. A category's code is its place here."""
    length: int = 0
    """An embedding's."""
    day_first: bool | None = None
    """The order of dates such as 03/04/2024 in the training file, if it had any."""
    is_time: bool = False
    """Whether its dates are times of day alone."""

    @property
    def columns(self) -> list[str]:
        """The names of the numbers that it gives."""
        if self.type == "embedding":
            return [f"{self.name}[{at}]" for at in range(self.length)]
        return [self.name + part for part in date_cells.PARTS] if self.type == "date" else [self.name]


def spans(fields: Sequence[Field]) -> Iterator[tuple[Field, range]]:
    """Each with the places of its numbers."""
    start = 0
    for each in fields:
        width = each.length or len(each.columns)
        yield each, range(start, start := start + width)


def values_of(frame: "pd.DataFrame", fields: Sequence[Field], mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in float64, and which cells cannot be read. The frame has a column for each field, in their order.

    A missing or unreadable cell gives NaN.
    """
    places = [span for _, span in spans(fields)]
    values, wrong = np.empty((len(frame), places[-1].stop)), np.zeros(frame.shape, bool)
    numbers = [at for at, each in enumerate(fields) if each.type == "number"]
    values[:, [places[at].start for at in numbers]], wrong[:, numbers] = numbers_of(frame.iloc[:, numbers], mark)
    for at, each in ((at, each) for at, each in enumerate(fields) if each.type != "number"):
        read, wrong[:, at] = _READERS[each.type](frame.iloc[:, at], each)
        values[:, places[at].start : places[at].stop] = read.reshape(len(frame), len(places[at]))
    return values, wrong


def category_key(cell: str) -> str:
    """The same for each spelling of a category, and empty for a missing value."""
    key = plain_number(" ".join(half_width(cell).split())).casefold()
    return "" if key in MISSING else key


def list_in(cell: object) -> np.ndarray | None:
    """The numbers of a list, or of text such as [0.1, 0.2]. It is None for any other cell."""
    if isinstance(cell, str):
        if not (found := re.fullmatch(r"\s*\[([^\[\]]+)\]\s*", cell)):
            return None
        cell = found[1].replace(",", " ").split()
    try:
        numbers = np.asarray(cell, float)
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.ndim == 1 else None


def _booleans(column: "pd.Series[Any]", _: Field) -> tuple[np.ndarray, np.ndarray]:
    cells = plain_cells(column)
    yes, no, missing = (cells.isin(each).to_numpy(bool) for each in (YES, NO, MISSING))
    return np.where(yes | no, yes, np.nan), ~(yes | no | missing)


def _codes(column: "pd.Series[Any]", field: Field) -> tuple[np.ndarray, np.ndarray]:
    places, distinct = as_text(column).factorize()
    codes = {"": np.nan} | {key: code for code, key in enumerate(field.categories)}
    read = np.array([codes.get(category_key(each), UNSEEN) for each in distinct], float)
    return read[places], np.zeros(len(column), bool)


def _dates(column: "pd.Series[Any]", field: Field) -> tuple[np.ndarray, np.ndarray]:
    parts, wrong = date_cells.dates_of(column, date_cells.day_first_in(column, field.day_first))
    return parts, wrong | (False if field.is_time else date_cells.are_times(plain_cells(column)))


def _lists(column: "pd.Series[Any]", field: Field) -> tuple[np.ndarray, np.ndarray]:
    """An embedding is never missing: a row without one cannot be read."""
    values = np.full((len(column), field.length), np.nan)
    for row, cell in enumerate(column):
        if (numbers := list_in(cell)) is not None and len(numbers) == field.length:
            values[row] = numbers
    return values, np.isnan(values).any(1)


_READERS = {"boolean": _booleans, "category": _codes, "date": _dates, "embedding": _lists}


def fault_in(field: Field, cell: object) -> str:
    """What is wrong with a cell that cannot be read, and the fix."""
    shown = repr(text if len(text := " ".join(str(cell).split())) <= 40 else f"{text[:40]}…")
    if field.type == "embedding":
        return f"has {shown}, which is not a list of {field.length:,} finite numbers. Correct or remove that row."
    if isinstance(cell, float) and np.isnan(cell):
        return "has no cell, since the row is shorter than the header. Write a separator for each empty cell too."
    if field.type == "date":
        cause = "which is no date"
        if re.match(r"\d\d?[-/]\d\d?[-/]", text) and field.day_first is None:
            cause = "and the column does not show whether days or months come first"
        elif re.match(r"\d\d?[-/]\d\d?[-/]", text):
            cause = f"where the training file's dates have the {'day' if field.day_first else 'month'} first"
        return f"has {shown}, {cause}. Write dates as 2024-12-31, and leave a missing one empty."
    if field.type == "boolean":
        return f"has {shown}, which is neither true nor false. Correct it."
    return (
        f"has {shown}, which is not a finite number. Write numbers such as -1234.5, with no unit and one kind of "
        "decimal mark, and leave a missing one empty."
    )
