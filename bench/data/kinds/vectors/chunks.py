"""What each kind of file of vectors is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError

VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Chunk:
    columns: Sequence[str]
    values: np.ndarray
    """N×D, in float64. A missing value is NaN."""
    lines: np.ndarray
    """Each row's line in the file, or its number from 1."""
    texts: Mapping[str, np.ndarray]
    """Those of `label`, `split` and `group` that the file has."""
    identifiers: Sequence[str] = ()
    """The columns that are left out."""
    totals: Sequence[int] = ()
    """The lines that are left out."""


def as_float32(values: np.ndarray) -> np.ndarray:
    """A value that is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, "<f4")


def check_size(path: Path, rows: int, width: int) -> None:
    if not width:
        raise BenchError(f"{path} has no features. Give columns of numbers beside `label`.")
    sizes = {"rows": (rows, limits.SAMPLES), "features": (width, limits.FEATURES)}
    for noun, (count, limit) in (sizes | {"values": (rows * width, limits.FEATURE_VALUES)}).items():
        if count > limit:
            raise BenchError(f"{path} has {count:,} {noun}; the limit is {limit:,}. Give a part of them.")
