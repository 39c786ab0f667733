"""Takes from the training vectors how all are standardised, and which values are out of range."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bench.data.kinds.vectors import VectorKind, with_plain_logits
from bench.data.kinds.vectors.logits import logit_range

Parts = Callable[[], Iterator[np.ndarray]]
"""Reads the samples once more, a few at a time."""
# Above this share of samples that bring a column's first value, the data is sparse.
_SPARSE = 0.02


def fit_vectors(read: Parts, columns: Sequence[str], logits: Sequence[str], total: float | None) -> VectorKind:
    """`total` is what the logits add up to, if they are probabilities."""
    count, ends = len(logits), range_of(read, len(logits), total)

    def parts() -> Iterator[np.ndarray]:
        return (plain_logits(part, count, total, ends) for part in read())

    def counted(part: np.ndarray) -> np.ndarray:
        """Masks would swell a column's deviation, and leave its other values too close to learn from."""
        mask = np.ones(part.shape, bool)
        if ends:
            mask[:, -count:] = part[:, -count:] > ends[0]
        return mask

    rows, counts = sum(map(len, read())), np.sum([counted(part).sum(0) for part in parts()], 0)
    mean = np.sum([part.sum(0, dtype=float, where=counted(part)) for part in parts()], 0) / counts.clip(1)
    if ends:
        mean[counts == 0] = ends[0]
    squares = np.sum([np.square(part - mean).sum(0, where=counted(part)) for part in parts()], 0)
    std = np.sqrt(squares / counts.clip(1))
    # Below this, a column's spread is the rounding of float32.
    std = np.where(std > 1e-7 * np.abs(mean) + 1e-30, std, 1)
    if ends:
        # A mask must not lie thousands of deviations away.
        std[-count:] = std[-count:].clip((ends[1] - ends[0]) / 50)
    extremes = np.array([(part.min(0), part.max(0)) for part in parts()], float)
    low, high = extremes[:, 0].min(0), extremes[:, 1].max(0)
    room = np.maximum(high - low, 1e-6 * np.abs(mean))
    if (empty := (low == 0) & (high == 0)).any() and (first := _usual_first_value(parts, rows, high - low)):
        room[empty], std[empty] = 2 * first, first
    low, high = low - room, high + room
    if ends:
        # Any logit may be masked, and a row that had to be moved down is out of range.
        low[-count:], high[-count:] = ends[0] - std[-count:], np.minimum(high[-count:], ends[1] - 1)
    bounds = (np.clip((each - mean) / std, -1e30, 1e30).tolist() for each in (low, high))
    return VectorKind(columns, mean.tolist(), std.tolist(), next(bounds), next(bounds), logits, ends, total)


def range_of(read: Parts, count: int, total: float | None) -> list[float]:
    """That of the last `count` columns, which are logits. A single logit masks no class, and is scaled as a feature."""
    return list(logit_range(plain_logits(part, count, total, ())[:, -count:] for part in read())) if count > 1 else []


def plain_logits(values: np.ndarray, count: int, total: float | None, ends: Sequence[float]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return with_plain_logits(values, count, total, ends)


def _usual_first_value(parts: Parts, rows: int, widths: np.ndarray) -> float:
    """How large a value may be in a column that was always zero. It is 0 unless the data is sparse.

    A new sample fills such a column about as often as a training sample is the only one to fill a column (the
    Good–Turing estimate). Among word counts that is ordinary, and elsewhere it marks a sample as unknown.
    """
    once = np.sum([np.count_nonzero(part, axis=0) for part in parts()], 0) == 1
    alone = sum(int(part[:, once].any(1).sum()) for part in parts())
    return float(widths[once].max()) if alone > max(2, _SPARSE * rows) else 0.0
