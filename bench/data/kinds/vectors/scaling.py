"""Takes from the training vectors how all are scaled, and which values are out of range."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bench.common.words import grouped
from bench.data.kinds.vectors import VectorKind, with_plain_logits
from bench.data.kinds.vectors.fields import UNSEEN, Field, spans
from bench.data.kinds.vectors.files import VALUES_AT_ONCE
from bench.data.kinds.vectors.logits import logit_range
from bench.data.kinds.vectors.units import fit_encoding

# Above this share of samples that bring a column's first value, new values are ordinary.
_SPARSE = 0.02
_SHORTEST_EMBEDDING = 64


def fit_vectors(
    values: np.ndarray, labels: np.ndarray, fields: Sequence[Field], logits: Sequence[str], total: float | None
) -> VectorKind:
    """`total` is what the logits add up to, if they are probabilities."""
    count, ends = len(logits), logit_range(values, len(logits), total)
    plain = with_plain_logits(values, count, total, ends)
    counted = ~np.isnan(plain)
    gaps = np.flatnonzero(~counted.all(0)).tolist()
    low, high = (np.nan_to_num(each.reduce(plain).astype(float)) for each in (np.fmin, np.fmax))
    if ends:
        # Masks would swell a column's deviation, and leave its other values too close to learn from.
        counted[:, -count:] = plain[:, -count:] > ends[0]
    mean, spread = _moments(plain, counted, ends[0] if ends else 0, count)
    # Below this, a column's spread is the rounding of float32.
    std = np.where(spread > 1e-7 * np.abs(mean) + 1e-30, spread, 1)
    room = np.maximum(high - low, 1e-6 * np.abs(mean))
    if (empty := (low == 0) & (high == 0)).any() and (first := _usual_first_value(plain, high - low)):
        room[empty], std[empty] = 2 * first, first
    blocks = list(_embeddings(fields[: len(fields) - count], mean, spread))
    for block in blocks:
        # One factor for all its columns keeps an embedding's angles and relative lengths.
        std[block], mean[block] = np.sqrt(np.mean(mean[block] ** 2 + spread[block] ** 2)) or 1, 0
        room[block] = np.where(spread[block] > 0, np.maximum(room[block], 1e-3 * std[block]), room[block])
    clipped = [at for each, span in spans(fields) if each.type == "date" for at in span]
    room[clipped] = 0
    for each, at in ((each, span.start) for each, span in spans(fields) if each.type == "category"):
        singles = np.sum(np.unique(plain[counted[:, at], at], return_counts=True)[1] == 1)
        mean[at], std[at], room[at], high[at] = 0, 1, 0, len(each.categories) - 1
        low[at] = UNSEEN if _is_common(singles, len(plain)) else 0
    # A count often lies exactly on its bound, and rounding must not put it beyond.
    low, high = low - 1.0001 * room, high + 1.0001 * room
    if ends:
        # A mask must not lie thousands of deviations away.
        std[-count:] = std[-count:].clip((ends[1] - ends[0]) / 50)
        # Any logit may be masked, and a row that had to be moved down is out of range.
        low[-count:], high[-count:] = ends[0] - std[-count:], np.minimum(high[-count:], ends[1] - 1)
    kind = VectorKind(
        [name for each in fields for name in each.columns],
        mean.tolist(),
        std.tolist(),
        np.clip((low - mean) / std, -1e30, 1e30).tolist(),
        np.clip((high - mean) / std, -1e30, 1e30).tolist(),
        logits=logits,
        logit_range=ends,
        probability_total=total,
        fields=fields if any(each.type != "number" for each in fields) else (),
        gaps=gaps,
        clipped=clipped,
        embedded=[at for block in blocks for at in block],
    )
    return replace(kind, encoding=fit_encoding(kind, values, labels))


def _moments(values: np.ndarray, counted: np.ndarray, floor: float, logit_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation among the `counted` values. A logit that is always masked has the `floor`."""
    # In parts, since the squares are float64.
    step, counts = max(1, VALUES_AT_ONCE // values.shape[1]), counted.sum(0)
    parts = [(values[start : start + step], counted[start : start + step]) for start in range(0, len(values), step)]
    mean = np.sum([part.sum(0, dtype=float, where=mask) for part, mask in parts], 0) / counts.clip(1)
    mean[(counts == 0) & (np.arange(len(mean)) >= len(mean) - logit_count)] = floor
    squares = np.sum([np.square(part - mean).sum(0, where=mask) for part, mask in parts], 0)
    return mean, np.sqrt(squares / counts.clip(1))


def _embeddings(fields: Sequence[Field], mean: np.ndarray, spread: np.ndarray) -> Iterator[list[int]]:
    """The places of each column of lists, and of each long run such as e0, e1, … whose columns have one scale."""
    yield from (list(span) for each, span in spans(fields) if each.type == "embedding")
    numbers = ((each.name, span.start) for each, span in spans(fields) if each.type == "number")
    for block in grouped((re.sub(r"\d+", "0", name), at) for name, at in numbers).values():
        if len(block) >= _SHORTEST_EMBEDDING and (usual := np.median(spread[block])):
            are_tiny = (spread[block] > 0) & (spread[block] < usual / 30)
            if np.hypot(mean[block], spread[block]).max() < 50 * usual and are_tiny.mean() <= 0.02:
                yield block


def _usual_first_value(values: np.ndarray, widths: np.ndarray) -> float:
    """How large a value may be in a column that was always zero. It is 0 unless the data is sparse."""
    once = np.count_nonzero(values, axis=0) == 1
    return float(widths[once].max()) if _is_common(values[:, once].any(1).sum(), len(values)) else 0.0


def _is_common(singles: int, rows: int) -> bool:
    """A new sample has a new value about as often as a training sample is alone with one (Good, 1953)."""
    return singles > max(2, _SPARSE * rows)
