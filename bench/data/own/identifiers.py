"""Finds the columns that name a sample or repeat its label. A model would learn the order of the file from them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.tables import UNNAMED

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
_FEWEST_ROWS, _ROWS_TO_SIFT = 20, 10_000


def is_kept(name: str) -> bool:
    return _words(name).startswith(f"{KEEP} ")


def names_samples(name: str, cells: "pd.Series[Any] | None" = None, *, is_index: bool = False) -> bool:
    """By the column's name."""
    if is_kept(name):
        return False
    if is_index or name.startswith(UNNAMED) or _words(name) == "target":
        return True
    # A one-hot column such as state_ID names no sample.
    is_sure = bool(_SURE.fullmatch(_words(name)))
    return is_sure and (cells is None or len(cells) < _FEWEST_ROWS or not cells.isin([0, 1]).all())


def label_codes(columns: Sequence[str], labels: np.ndarray, values: np.ndarray) -> list[str]:
    """The columns that map one-to-one to the labels. A true feature may do so too, so they are not left out."""
    classes, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    if len(classes) < 2 or len(labels) < max(_FEWEST_ROWS, 2 * len(classes)):
        return []
    codes, early = values[first], slice(_FEWEST_ROWS)
    # Nearly all columns fail on their first rows.
    likely = np.diff(np.sort(codes, 0), axis=0).all(0) & (codes[numbers[early]] == values[early]).all(0)
    places = (at for at in np.flatnonzero(likely).tolist() if (codes[numbers, at] == values[:, at]).all())
    return [columns[at] for at in places if not is_kept(columns[at])]


def numbered_columns(
    names: Sequence[str], column: Callable[[int], np.ndarray], texts: Mapping[str, np.ndarray]
) -> list[int]:
    """The places of the identifiers that only their values show. A `column` is float64, which holds long numbers."""
    used = texts["label"] != ""
    labels = np.unique(texts["label"][used], return_inverse=True)[1]
    splits = np.unique(texts["split"][used], return_inverse=True)[1] if "split" in texts else np.zeros_like(labels)
    return [at for at, name in enumerate(names) if _is_numbered(name, column(at)[used], labels, splits)]


def _is_numbered(name: str, values: np.ndarray, labels: np.ndarray, splits: np.ndarray) -> bool:
    if not (is_filled := ~np.isnan(values)).all():
        values, labels, splits = values[is_filled], labels[is_filled], splits[is_filled]
    if is_kept(name) or not len(values) or (values != values.round()).any():
        return False
    if _LABEL.fullmatch(_words(name)) and np.ptp(values) and not _steps(values, labels).any():
        return True
    both = labels * (splits.max() + 1) + splits
    # Counts and pixels soon repeat themselves, and need not be sorted whole.
    early = values[:_ROWS_TO_SIFT]
    if np.sum(_steps(early, both[:_ROWS_TO_SIFT]) == 0) > len(early) / 10:
        return False
    if _LIKELY.fullmatch(_words(name)) and len(np.unique(values)) >= max(_FEWEST_ROWS, 0.9 * len(values)):
        return True
    # The count may start again in each class or split.
    return any(_is_count(_steps(values, blocks)) for blocks in (np.zeros_like(labels), labels, splits, both))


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
