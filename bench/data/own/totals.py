"""Finds the rows that sum up a table, and so are no samples."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.tables import row_word
from bench.common.words import plural, some

if TYPE_CHECKING:
    import pandas as pd

_SUM = r"(?:.* |sub-?)?(?:totals?|totale|totaal|sums?|summe|somme|suma|gesamt\w*|insgesamt)(?:[ :(].*)?"
_MEAN = r"(?:.* )?(?:average|avg|mean|mittelwert|moyenne)(?:[ :(].*)?"
# A spreadsheet saves rounded cells beside the sum of the exact ones.
_ROUNDING = 5e-3
# With fewer rows or summands, a sample may look like a total by chance.
_FEWEST = 8


def is_totals_word(cells: "pd.Series[Any]") -> np.ndarray:
    return _says(cells, f"{_SUM}|{_MEAN}")


def totals_remarks(path: Path, lines: Sequence[int]) -> list[str]:
    places = f"{plural(row_word(path), len(lines))} {some(list(map(str, lines)))}"
    return [f"Skipped as totals: {places} of {path.name}."] if lines else []


class Totals:
    """Is shown a table's parts in their order.

    A word such as Total settles it where a number should stand. Elsewhere it may be a class or a name, so the row
    must also hold the sums of those above it, or close the table. A last row needs no word if it holds the sums.
    """

    def __init__(self, width: int, categories: Collection[str] = ()) -> None:
        """The `categories` are known to be ordinary words. They are in lower case."""
        self._rows, self._ordinary = 0, set(categories)
        self._sums, self._subtotals, self._summands = np.zeros((3, width))

    def among(self, values: np.ndarray, worded: np.ndarray, others: "pd.DataFrame", *, is_last: bool) -> np.ndarray:
        """A mask of the rows. `worded` are those with such a word for a number, and `others` the other columns."""
        words = dict.fromkeys(np.flatnonzero(worded).tolist(), "")
        for _, cells in others.select_dtypes(exclude=["number", "bool"]).items():
            rows = np.flatnonzero(is_totals_word(cells))
            words |= zip(rows.tolist(), (each.strip().casefold() for each in cells.iloc[rows]), strict=True)
        closing, found, start = len(values), worded.copy(), 0
        while is_last and closing - 1 in words:
            closing -= 1
        for row in sorted({*words, *([len(values) - 1] if is_last else [])}):
            if words.get(row) in self._ordinary and not worded[row]:
                continue
            self._add(values[start:row])
            if row not in words:
                summed = _close(values[row], self._sums) & (self._summands > 1)
                found[row] = self._share(summed, values[row]) > 0.5 and self._summands[summed].sum() >= _FEWEST
            elif not worded[row]:
                closes = row >= closing and self._rows >= _FEWEST and list(words.values()).count(words[row]) == 1
                found[row] = self._fits(values[row], words[row], closes)
                self._ordinary |= set() if found[row] else {words[row]}
            if found[row]:
                self._subtotals[:] = 0
            start = row + int(found[row])
        self._add(values[start:])
        return found

    def _fits(self, row: np.ndarray, word: str, closes: bool) -> bool:
        import pandas as pd

        if not _says(pd.Series([word]), _SUM)[0]:
            return closes and self._share(_close(row, self._sums / self._rows), row) == 1
        summed = (_close(row, self._sums) | _close(row, self._subtotals)) & (self._summands > 1)
        return closes or self._share(summed, row) >= 0.5

    def _share(self, equal: np.ndarray, row: np.ndarray) -> float:
        """Among the row's filled cells, in the columns that are not all zeros."""
        informative = np.isfinite(row) & (self._summands > 0)
        return float(equal[informative].mean()) if informative.any() else 0.0

    def _add(self, values: np.ndarray) -> None:
        values = np.where(np.abs(values) < 1e300, values, 0)
        self._sums += values.sum(0)
        self._subtotals += values.sum(0)
        self._summands += np.count_nonzero(values, axis=0)
        self._rows += len(values)


def _close(row: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.isclose(row, expected, rtol=_ROUNDING, atol=0) & (expected != 0)


def _says(cells: "pd.Series[Any]", words: str) -> np.ndarray:
    if cells.dtype.kind != "O":
        return np.zeros(len(cells), bool)
    if cells.dtype == object:
        cells = cells.map(lambda cell: cell if isinstance(cell, str) else "")
    texts = cells.astype("string[pyarrow]").fillna("")
    return texts.str.strip().str.lower().str.fullmatch(f"(?:{words})").to_numpy(bool)
