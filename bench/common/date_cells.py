"""Turns a table's cells into dates. A time is taken as the clock showed it, whatever its zone."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.number_cells import MISSING, plain_cells

if TYPE_CHECKING:
    import pandas as pd

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt|[+-]\d\d:?\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_DOTTED = r"(\d\d?)\.(\d\d?)\.(\d{4})|(\d\d)\.(\d\d)\.(\d\d)"
_EITHER_ORDER = r"\d\d?/\d\d?/(?:\d\d){1,2}|\d\d?-\d\d?-\d{4}"
_NAMED = rf"(?:[a-z]+,? )?(?:\d\d?\.?[ -]{_MONTH}[ -]|{_MONTH} \d\d?, ?)(?:\d\d){{1,2}}"
_WHOLE_MONTH = rf"(?:19|20)\d\d-(?:0[1-9]|1[0-2])|{_MONTH}(?: \d{{4}}|-(?:\d\d){{1,2}})"
_DAY = rf"(?:{_YEAR_FIRST}|{_DOTTED}|{_EITHER_ORDER}|{_NAMED})"
_DATE = rf"{_DAY}(?:(?:t|,? +){_CLOCK}(?:{_ZONE})?)?|{_CLOCK}|{_WHOLE_MONTH}"
_CONVINCING = 3
PARTS = ("", " (month)", " (weekday)", " (hour)")
"""What a date gives a model. The first is the number of days since 1970."""


def are_dates(cells: "pd.Series[str]") -> np.ndarray:
    """Which `plain_cells` have the form of a date or of a time of day."""
    return cells.str.fullmatch(f"(?:{_DATE})").to_numpy(bool)


def are_times(cells: "pd.Series[str]") -> np.ndarray:
    """Which have a time of day alone."""
    return cells.str.fullmatch(_CLOCK).to_numpy(bool)


def day_first_in(column: "pd.Series[Any]", usual: bool | None = None) -> bool | None:
    """Whether a cell such as 03/04/2024 starts with its day, if the `usual` order or cells such as 25/04/2024 tell."""
    if column.dtype.kind == "M":
        return usual
    cells = plain_cells(column).drop_duplicates()
    numbers = cells[cells.str.match(f"(?:{_EITHER_ORDER})")].str.extract(r"(\d+)\D(\d+)").astype(int)
    days, months = (numbers > 12).sum()
    if usual is not None:
        # A stray cell must not change how the others are read, and a file in the other order is not guessed at.
        return None if (months if usual else days) >= max(_CONVINCING, days if usual else months) else usual
    return None if bool(days) == bool(months) else bool(days)


def dates_of(column: "pd.Series[Any]", day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's `PARTS`, and whether it holds something that is no date. That and a missing value are NaN."""
    import pandas as pd

    if column.dtype.kind == "M":
        dates, places, wrong = column.dt.tz_localize(None), np.arange(len(column)), np.zeros(len(column), bool)
    else:
        places, distinct = plain_cells(column).factorize()
        dates = _parsed(cells := pd.Series(distinct), day_first)
        wrong = (dates.isna() & ~cells.isin(MISSING)).to_numpy(bool)
    days = (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)
    parts = pd.concat([days, dates.dt.month, dates.dt.day_of_week, dates.dt.hour + dates.dt.minute / 60], axis=1)
    return parts.to_numpy(float, na_value=np.nan)[places], wrong[places]


def _parsed(cells: "pd.Series[str]", day_first: bool | None) -> "pd.Series[pd.Timestamp]":
    import pandas as pd

    cells = cells.where(are_dates(cells), "")
    steps = {
        rf"(:\d\d(?:\.\d+)?(?: ?[ap]m)?){_ZONE}$": r"\1",
        r"(:\d\d)\.\d+": r"\1",
        rf"^({_CLOCK})$": r"1970-01-01 \1",
        rf"^({_MONTH})[ -](\d+)$": r"1-\1-\2",
        r"^(\d\d?[./]\d\d?[./])([0-6]\d)\b": r"\1~20\2",
        r"^(\d\d?[./]\d\d?[./])([7-9]\d)\b": r"\1~19\2",
        "~": "",
        f"^{_YEAR_FIRST}t?": r"\1-\2-\3 ",
        r"^(\d\d?)\.(\d\d?)\.(\d{4})": r"\3-\2-\1",
        r"^(\d\d?)[-/](\d\d?)[-/](\d{4}).?": {True: r"\3-\2-\1 ", False: r"\3-\1-\2 ", None: "?"}[day_first],
        r"^\?.*": "",
        r",? +": " ",
    }
    for pattern, replacement in steps.items():
        cells = cells.str.replace(pattern, replacement, regex=True)
    cells, has_words = cells.str.strip(), cells.str.contains("[a-z]")
    with warnings.catch_warnings(action="ignore"):
        plain = pd.to_datetime(cells.where(~has_words, ""), format="ISO8601", errors="coerce").dt.as_unit("s")
        worded = pd.to_datetime(cells.where(has_words, ""), format="mixed", errors="coerce").dt.as_unit("s")
    return plain.fillna(worded)
