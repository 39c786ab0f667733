"""Finds the columns that name a sample or repeat its label. A model would learn the order of the file from them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.tables import UNNAMED
from bench.data.kinds.vectors.logits import LOGIT

if TYPE_CHECKING:
    import pandas as pd

KEEP = "keep"
"""A column whose name starts with this word is always a feature."""

# Each is matched against a name's words. Without spaces only known nouns count, or `humid` and `acid` would.
_THING = (
    "(sample|subject|patient|participant|record|row|case|customer|client|user|person|passenger|student|employee|"
    "specimen|image|img|file|item|object|obs|observation|instance|example|order|account|transaction|session|serial)"
)
_SURE = re.compile(
    rf"(.* )?(ids?|uu?id|guid|identifier)( no| nr| num| number| code)?|id( .*)?|index|idx|level 0|"
    rf"{_THING} ?(id|no|nr|number|code number|index|idx|key|name)|subject|participant"
)
# These also name measurements, such as an atomic number, so nearly every row must have a whole number of its own.
_LIKELY = re.compile(rf"{_THING}|(.* )?(no|nr|num|number|index|idx|key|code|serial|timestamp|#)|[a-z]+id")
_LABEL = re.compile(r"(.* )?(labels?|targets?|class|category|y)( .*)?")
_CODE = r"[^\W\d][\w./\\:#-]*|[\w-]*\d[\w-]*\.[A-Za-z]{3,4}|[0-9a-fA-F-]{16,}"
_FEWEST_ROWS, _ROWS_TO_SIFT = 20, 10_000


def is_kept(name: str) -> bool:
    return _words(name).startswith(f"{KEEP} ") or bool(LOGIT.fullmatch(name))


def names_samples(name: str, cells: "pd.Series[Any]") -> bool:
    """By the column's name, or by codes such as S001 or file names, which differ in nearly every row."""
    if name.startswith(UNNAMED) or _words(name) == "target":
        return True
    if _SURE.fullmatch(_words(name)):
        # A one-hot column such as state_ID names no sample.
        return len(cells) < _FEWEST_ROWS or not cells.isin([0, 1]).all()
    if cells.dtype.kind != "O" or len(cells) < _FEWEST_ROWS:
        return False
    codes = {text for cell in cells if isinstance(cell, str) and re.fullmatch(_CODE, text := cell.strip())}
    return len(codes) >= 0.9 * len(cells)


def label_codes(columns: Sequence[str], labels: np.ndarray, parts: Iterable[np.ndarray]) -> list[str]:
    """The columns that map one-to-one to the labels. A true feature may do so too, so they are not left out."""
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or len(labels) < max(_FEWEST_ROWS, 2 * len(classes)):
        return []
    places = np.flatnonzero([not is_kept(name) for name in columns])
    codes, start = np.full((len(classes), len(places)), np.nan, "f4"), 0
    for part in parts:
        own, values, start = numbers[start : start + len(part)], part[:, places], start + len(part)
        codes[own] = np.where(np.isnan(codes[own]), values, codes[own])
        is_constant = (codes[own] == values).all(0)
        places, codes = places[is_constant], codes[:, is_constant]
        if not len(places):
            break
    is_distinct = np.diff(np.sort(codes, 0), axis=0).all(0)
    return [columns[at] for at in places[is_distinct].tolist()]


class NumberedColumns:
    """Finds those that only their values give away. It is shown the labelled rows, a part at a time."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._words = list(map(_words, columns))
        self._values: dict[int, list[np.ndarray]] = {at: [] for at, name in enumerate(columns) if not is_kept(name)}
        self._texts: list[Mapping[str, np.ndarray]] = []

    def add(self, values: np.ndarray, texts: Mapping[str, np.ndarray]) -> None:
        """`values` are in float64, which holds a long number exactly."""
        whole = (values == np.round(values)).all(0)
        is_early = sum(len(each["label"]) for each in self._texts) < _ROWS_TO_SIFT
        self._values = {at: [*parts, values[:, at].copy()] for at, parts in self._values.items() if whole[at]}
        self._texts.append(texts)
        if is_early and self._values:
            # Counts and pixels soon repeat themselves, and need not be kept.
            blocks = self._blocks("label", "split")
            self._values = {
                at: parts
                for at, parts in self._values.items()
                if _LABEL.fullmatch(self._words[at])
                or np.sum(_steps(np.concatenate(parts), blocks) == 0) <= len(blocks) / 10
            }

    def found(self) -> list[int]:
        """Their places."""
        if not self._values:
            return []
        # The count may start again in each class or split.
        labels = self._blocks("label")
        countings, found = [np.zeros_like(labels), labels, self._blocks("split"), self._blocks("label", "split")], []
        for at, parts in self._values.items():
            values, words = np.concatenate(parts), self._words[at]
            distinct = len(np.unique(values))
            if (
                any(_is_count(_steps(values, blocks)) for blocks in countings)
                or (_LIKELY.fullmatch(words) and distinct >= max(_FEWEST_ROWS, 0.9 * len(values)))
                or (_LABEL.fullmatch(words) and distinct > 1 and not _steps(values, labels).any())
            ):
                found.append(at)
        return found

    def _blocks(self, *titles: str) -> np.ndarray:
        """A number for each row, equal where these columns are."""
        blocks = np.zeros(sum(len(each["label"]) for each in self._texts), int)
        for title in (title for title in titles if title in self._texts[0]):
            kinds, inverse = np.unique(np.concatenate([each[title] for each in self._texts]), return_inverse=True)
            blocks = blocks * len(kinds) + inverse
        return blocks


def _steps(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """From each value to the next larger one of its block."""
    order = np.lexsort((values, blocks))
    return np.diff(values[order])[np.diff(blocks[order]) == 0]


def _is_count(steps: np.ndarray) -> bool:
    """Whether the values lie so close together that measurements would often be equal, and yet they hardly are."""
    if not len(apart := steps[(steps > 0) & (steps < 2**53)].astype(np.int64)):
        return False
    expected_ties = 0.3 * len(steps) * np.gcd.reduce(apart) / np.median(apart)
    return bool(np.sum(steps == 0) <= expected_ties / 6 - 1)


def _words(name: str) -> str:
    """SampleID, sample_id and Sample-Id. are all `sample id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\bID)(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+|#", spaced.lower()))
