"""Turns a table's cells into numbers, under the one decimal mark that the whole table has."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.errors import BenchError

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("", "?", ".", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "nat", "none", "null", "\\n")
"""The spellings of a missing value, in lower case."""
CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_THOUSANDS = {".": "[, \u00a0\u202f'’]", ",": "[. \u00a0\u202f'’]"}
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_FIRST_ROWS, _CONVINCING = 20, 3


def decimal_mark(frames: Iterable["pd.DataFrame"], separator: str, place: str) -> str:
    """Reads on until a cell such as 0,5 or 1,234.5 shows it. `place` and a row's index name that row in an error.

    If only cells such as 1.200 have a mark, it is the separator's usual one, unless they look like thousands. A
    stray cell or two with the other mark do not change that.
    """
    usual, other = (",", ".") if separator == ";" else (".", ",")
    strays, whole, ambiguous = 0, set[str](), dict[tuple[str, str, bool], str]()
    for frame in (part for each in frames for part in (each.iloc[:_FIRST_ROWS], each.iloc[_FIRST_ROWS:]) if len(part)):
        is_text = _text_columns(frame)
        whole.update(frame.columns[~is_text])
        names, cells = frame.columns[is_text], _bare(_cells(frame.loc[:, is_text]))
        point, comma = (_matches(cells, _number(mark)) for mark in ".,")
        ours, others = (point, comma) if usual == "." else (comma, point)
        strays += int((others & ~ours).sum())
        if strays >= _CONVINCING or (ours & ~others).any():
            return other if strays > (ours & ~others).sum() else usual
        either = _matches(cells, _EITHER)
        whole.update(names[(point & ~either).reshape(len(names), len(frame)).any(1)])
        for at, cell in zip(np.flatnonzero(either).tolist(), cells[either], strict=True):
            column, row = divmod(at, len(frame))
            if (kind := (names[column], cell[-4], cell.endswith("0"))) not in ambiguous:
                ambiguous[kind] = f"{place} {frame.index[row]}: the column {names[column]!r} has {cell!r}"
    for (name, mark, padded), fault in ambiguous.items():
        # What writes the fraction 1.200 would also write 950.000.
        if mark != usual or (name in whole and (padded or separator != ",")):
            if strays:
                return other
            raise BenchError(
                f"{fault}, and no other cell shows whether {mark!r} marks decimals or thousands. Write the numbers "
                "with no mark for thousands, or the fractions with four decimals."
            )
    return usual if ambiguous else other if strays else "."


def numbers_of(frame: "pd.DataFrame", mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The values in float64, and where a cell holds text that is no number. That and a missing value are NaN."""
    import pandas as pd

    values, wrong, is_text = np.empty(frame.shape), np.zeros(frame.shape, bool), _text_columns(frame)
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    places, distinct = _cells(frame.loc[:, is_text]).factorize()
    bare = _bare(cells := pd.Series(distinct)).replace({"true": "1", "false": "0"})
    is_number = _matches(bare, f"{_number(mark)}|[+-]?inf(?:inity)?")
    plain = bare.where(is_number, "nan").str.replace(_THOUSANDS[mark], "", regex=True).str.replace(",", ".")
    read = plain.to_numpy(object).astype(float) / np.where(cells.str.endswith("%").to_numpy(bool), 100, 1)
    shape = int(is_text.sum()), len(frame)
    values[:, is_text] = read[places].reshape(shape).T
    wrong[:, is_text] = (~is_number & ~cells.isin(MISSING).to_numpy(bool))[places].reshape(shape).T
    return values, wrong


def plain_cells(column: "pd.Series[Any]") -> "pd.Series[str]":
    """As text, stripped and in lower case."""
    return column.astype("string[pyarrow]").fillna("").str.strip().str.lower().str.replace("−", "-")


def are_numbers(cells: "pd.Series[str]") -> np.ndarray:
    """Which `plain_cells` are numbers, under either decimal mark."""
    return _matches(_bare(cells), f"{_number('.')}|{_number(',')}|[+-]?inf(?:inity)?")


def _number(mark: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[mark]}[0-9]{{3}})+)"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"


def _matches(cells: "pd.Series[str]", pattern: str) -> np.ndarray:
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _text_columns(frame: "pd.DataFrame") -> np.ndarray:
    return np.array([each.kind not in "biuf" for each in frame.dtypes], bool)


def _cells(frame: "pd.DataFrame") -> "pd.Series[str]":
    """Column by column in one series, since a table may have thousands of them."""
    import pandas as pd

    columns = [each.astype("string[pyarrow]") for _, each in frame.items()]
    return plain_cells(pd.concat(columns, ignore_index=True) if columns else pd.Series([], dtype=object))


def _bare(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Without the sign of a currency or of a percentage, which a spreadsheet saves as it shows them."""
    return cells.str.replace(f"{CURRENCY}{_SPACE}*|{_SPACE}*(?:{CURRENCY}|%)$", "", regex=True)
