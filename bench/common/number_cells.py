"""Turns a table's cells into numbers, under the one decimal mark that the whole table has."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from bench.common.errors import BenchError

if TYPE_CHECKING:
    import pandas as pd

_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "none", "null")
_THOUSANDS = {".": "[, \u00a0\u202f'’]", ",": "[. \u00a0\u202f'’]"}
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_FIRST_ROWS = 20


def decimal_mark(frames: Iterable["pd.DataFrame"], separator: str, place: str) -> str:
    """Reads on until a cell such as 0,5 or 1,234.5 shows it. `place` and a row's index name that row in an error.

    If only cells such as 1.200 have a mark, it is the separator's usual one, unless they look like thousands.
    """
    usual, whole, ambiguous = "," if separator == ";" else ".", set[str](), dict[tuple[str, str, bool], str]()
    for frame in (part for each in frames for part in (each.iloc[:_FIRST_ROWS], each.iloc[_FIRST_ROWS:]) if len(part)):
        is_text = _text_columns(frame)
        whole.update(frame.columns[~is_text])
        names, cells = frame.columns[is_text], _cells(frame.loc[:, is_text])
        point, comma = (_matches(cells, _number(mark)) for mark in ".,")
        if (point != comma).any():
            return "." if point.sum() >= comma.sum() else ","
        either = _matches(cells, _EITHER)
        whole.update(names[(point & ~either).reshape(len(frame), len(names)).any(0)])
        for at, cell in zip(np.flatnonzero(either).tolist(), cells[either], strict=True):
            row, column = divmod(at, len(names))
            if (kind := (names[column], cell[-4], cell.endswith("0"))) not in ambiguous:
                ambiguous[kind] = f"{place} {frame.index[row]}: the column {names[column]!r} has {cell!r}"
    for (name, mark, padded), fault in ambiguous.items():
        # What writes the fraction 1.200 would also write 950.000.
        if mark != usual or (name in whole and (padded or separator != ",")):
            raise BenchError(
                f"{fault}, and no other cell shows whether {mark!r} marks decimals or thousands. Write the numbers "
                "with no mark for thousands, or the fractions with four decimals."
            )
    return usual if ambiguous else "."


def numbers_of(frame: "pd.DataFrame", mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The values in float64, and where a cell holds text that is no number. That and a missing value are NaN."""
    values, wrong, is_text = np.empty(frame.shape), np.zeros(frame.shape, bool), _text_columns(frame)
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    cells = _cells(frame.loc[:, is_text]).replace({"true": "1", "false": "0"})
    is_number = _matches(cells, f"{_number(mark)}|[+-]?inf(?:inity)?")
    plain = cells.where(is_number, "nan").str.replace(_THOUSANDS[mark], "", regex=True).str.replace(",", ".")
    shape = len(frame), int(is_text.sum())
    values[:, is_text] = plain.to_numpy(object).astype(float).reshape(shape)
    wrong[:, is_text] = (~is_number & ~cells.isin(_MISSING).to_numpy(bool)).reshape(shape)
    return values, wrong


def not_a_number(place: str, column: str, cell: object) -> BenchError:
    if isinstance(cell, np.ndarray | list | dict | bytes):
        return BenchError(f"{place}: the column {column!r} holds lists or objects. Give each number its own column.")
    text = str(cell).strip()
    if text.lower() in _MISSING:
        return BenchError(f"{place}: the column {column!r} has no value. Fill it in, or remove the row or the column.")
    fix = "Encode a column of categories as numbers, and remove one of names or notes."
    if re.search(r"\d|^[+-]?inf", text):
        fix = "Write plain numbers such as -1234.5, with no units, and with one kind of decimal mark in the file."
    return BenchError(f"{place}: the column {column!r} has {text[:40]!r}, which is not a finite number. {fix}")


def _number(mark: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[mark]}[0-9]{{3}})+)"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"


def _matches(cells: "pd.Series[str]", pattern: str) -> np.ndarray:
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _text_columns(frame: "pd.DataFrame") -> np.ndarray:
    return np.array([each.kind not in "biuf" for each in frame.dtypes], bool)


def _cells(frame: "pd.DataFrame") -> "pd.Series[str]":
    """Row by row in one series, since a table may have thousands of columns."""
    import pandas as pd

    cells = pd.Series(frame.to_numpy(object).ravel(), dtype=object).fillna("").map(str).astype("string[pyarrow]")
    return cells.str.strip().str.lower().str.replace("−", "-")
