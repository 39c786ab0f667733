"""Synthetic outliers that are still rows of the table."""

from collections.abc import Iterator

import numpy as np

from bench.data import splits
from bench.data.encoding import MISSING
from bench.data.kinds import InputKind
from bench.data.sets import SampleArray

_SAMPLED = 20_000


def row_outliers(train: SampleArray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Noise makes no sense on a category's code, so there it picks any of the categories. A gap stays a gap."""
    some, random = train[splits.cut(np.arange(len(train)), _SAMPLED)][:, 0, 0], np.random.RandomState(seed % 2**32)
    # Numbers are standardised, so only codes are whole.
    codes = {at: np.unique(some[:, at]) for at in np.flatnonzero((some == some.round()).all(0) & some.any(0))}
    for rows in InputKind.outliers(train, count, seed):
        rows[np.abs(rows - MISSING) < 100] = MISSING
        for at, known in codes.items():
            column = rows[:, 0, 0, at]
            is_noisy = ~np.isin(column, known)
            column[is_noisy] = random.choice(known, is_noisy.sum())
        yield rows
