"""Takes each column's type from its cells."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common import date_cells, limits
from bench.common.errors import BenchError
from bench.common.number_cells import CURRENCY, MISSING, are_numbers, plain_cells
from bench.common.tables import as_text
from bench.common.words import listed
from bench.data.kinds.vectors.fields import Field, category_key, list_in
from bench.data.own.identifiers import is_kept
from bench.data.own.totals import is_totals_word

if TYPE_CHECKING:
    import pandas as pd

# Up to this many whole numbers, beside words such as `5+`, are the levels of a category.
_LEVELS = 20
# Up to this many words among measurements, such as `n.d.`, are slips or marks, and do not make a category.
_MARKS = 5
_WITH_UNIT = r"[<>~(]? ?[-+]?\d[\d.,]* ?[^\d]{0,12}|[a-z]{3} -?[\d.,]+[.,]\d\d?"


@dataclass(frozen=True)
class LeftOut:
    reason: str
    is_identifier: bool = False


def field_for(name: str, column: "pd.Series[Any]") -> Field | LeftOut:
    """A few cells that do not fit the type do not change it: they are reported when they are read."""
    if not len(filled := column.dropna()):
        return LeftOut("it is empty")
    if column.dtype.kind in "biufM":
        return Field(name, "boolean" if column.dtype.kind == "b" else "date" if column.dtype.kind == "M" else "number")
    lengths = [len(each) for each in map(list_in, filled.iloc[:100]) if each is not None]
    if 2 * len(lengths) > min(100, len(filled)):
        return Field(name, "embedding", length=max(1, int(np.bincount(lengths).argmax())))
    if isinstance(filled.iloc[0], np.ndarray | list | dict | bytes):
        raise BenchError("holds objects that are no lists of numbers. Leave it out with --ignore.")
    counts = plain_cells(filled).value_counts()
    counts = counts[~counts.index.isin(MISSING)]
    if counts.empty:
        return LeftOut("it is empty")
    cells, rows = counts.index.to_series(), counts.to_numpy(int)
    if cells.isin(("true", "false", "yes", "no")).all():
        return Field(name, "boolean")
    dates = date_cells.are_dates(cells)
    if 2 * rows[dates].sum() > rows.sum() or (dates.sum() > _LEVELS and (~dates).sum() <= _MARKS):
        is_time = bool(2 * rows[date_cells.are_times(cells)].sum() > rows.sum())
        return Field(name, "date", day_first=date_cells.day_first_in(cells), is_time=is_time)
    if _are_measurements(cells, rows):
        if len(signs := sorted(set(re.findall(CURRENCY, "".join(cells[cells.str.contains(CURRENCY)]))))) > 1:
            raise BenchError(f"has amounts in {listed(signs)}. Give them all in one currency.")
        return Field(name)
    if len(cells) > max(10, rows.sum() / 2) and not is_kept(name):
        is_prose = cells.iloc[:1000].str.contains(" ").mean() > 0.5
        what = "names or free text, which --texts reads" if is_prose else "few rows share a value"
        return LeftOut(what, is_identifier=not is_prose and bool(len(cells) > 0.9 * rows.sum()))
    if len(cells) > limits.CATEGORIES:
        raise BenchError(
            f"has {len(cells):,} categories; the limit is {limits.CATEGORIES:,}. Join the rare ones, or leave it out "
            "with --ignore."
        )
    return Field(name, "category", sorted(set(map(category_key, as_text(filled).unique())) - {""}))


def _are_measurements(cells: "pd.Series[str]", rows: np.ndarray) -> bool:
    """`rows` has how often each of these distinct cells occurs."""
    numbers = are_numbers(cells)
    words = ~numbers & ~is_totals_word(cells)
    if numbers.any() and not words.any():
        return True
    are_levels = cells[numbers].str.fullmatch(r"-?\d+").all() and 2 * len(cells) <= rows.sum()
    # A dash may stand for zero or for a gap, and is no level.
    if are_levels and len(cells) <= _LEVELS and not cells.isin(("-", "–", "—")).any():
        return False
    measured = numbers | (cells.str.fullmatch(f"(?:{_WITH_UNIT})").to_numpy(bool) & (len(cells) > _LEVELS))
    return bool(rows[measured].sum() >= 0.9 * rows.sum() or words.sum() <= min(_MARKS, numbers.sum()))
