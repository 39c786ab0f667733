"""Takes from the training vectors how all are standardised, and which values are out of range."""

from collections.abc import Sequence

import numpy as np

from bench.data.kinds.vectors import VectorKind, with_plain_logits
from bench.data.kinds.vectors.files import VALUES_AT_ONCE
from bench.data.kinds.vectors.logits import logit_range

# Above this share of samples that bring a column's first value, the data is sparse.
_SPARSE = 0.02


def fit_vectors(values: np.ndarray, columns: Sequence[str], logits: Sequence[str], total: float | None) -> VectorKind:
    """`total` is what the logits add up to, if they are probabilities."""
    count, ends = len(logits), logit_range(values, len(logits), total)
    values, counted = with_plain_logits(values, count, total, ends), np.ones(values.shape, bool)
    if ends:
        # Masks would swell a column's deviation, and leave its other values too close to learn from.
        counted[:, -count:] = values[:, -count:] > ends[0]
    # In parts, since the squares are float64.
    step, counts = max(1, VALUES_AT_ONCE // len(columns)), counted.sum(0)
    parts = [(values[start : start + step], counted[start : start + step]) for start in range(0, len(values), step)]
    mean = np.sum([part.sum(0, dtype=float, where=mask) for part, mask in parts], 0) / counts.clip(1)
    if ends:
        mean[counts == 0] = ends[0]
    squares = np.sum([np.square(part - mean).sum(0, where=mask) for part, mask in parts], 0)
    std = np.sqrt(squares / counts.clip(1))
    # Below this, a column's spread is the rounding of float32.
    std = np.where(std > 1e-7 * np.abs(mean) + 1e-30, std, 1)
    if ends:
        # A mask must not lie thousands of deviations away.
        std[-count:] = std[-count:].clip((ends[1] - ends[0]) / 50)
    low, high = values.min(0).astype(float), values.max(0).astype(float)
    room = np.maximum(high - low, 1e-6 * np.abs(mean))
    if (empty := (low == 0) & (high == 0)).any() and (first := _usual_first_value(values, high - low)):
        room[empty], std[empty] = 2 * first, first
    low, high = low - room, high + room
    if ends:
        # Any logit may be masked, and a row that had to be moved down is out of range.
        low[-count:], high[-count:] = ends[0] - std[-count:], np.minimum(high[-count:], ends[1] - 1)
    bounds = (np.clip((each - mean) / std, -1e30, 1e30).tolist() for each in (low, high))
    return VectorKind(columns, mean.tolist(), std.tolist(), next(bounds), next(bounds), logits, ends, total)


def _usual_first_value(values: np.ndarray, widths: np.ndarray) -> float:
    """How large a value may be in a column that was always zero. It is 0 unless the data is sparse.

    A new sample fills such a column about as often as a training sample is the only one to fill a column (the
    Good–Turing estimate). Among word counts that is ordinary, and elsewhere it marks a sample as unknown.
    """
    once = np.count_nonzero(values, axis=0) == 1
    alone = values[:, once].any(1).sum()
    return float(widths[once].max()) if alone > max(2, _SPARSE * len(values)) else 0.0
