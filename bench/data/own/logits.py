"""The columns that hold a model's logits or probabilities."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.tables import column_name
from bench.common.words import some
from bench.data.own.spellings import respelt
from bench.data.vectors import NEGLIGIBLE, ROUNDED_UP, Vectors

LOGIT = re.compile(r"logit[_ -](.+)", re.IGNORECASE)
# A logit this far below its row's largest has the probability zero in float64, whatever its value.
_MASKED = 750
# Fewer logits may all lie between 0 and 1 by chance.
_FEWEST = 20


def logit_count(columns: Sequence[str]) -> int:
    return sum(bool(LOGIT.fullmatch(name)) for name in columns)


def logit_classes(path: Path, columns: Sequence[str], classes: Sequence[str], held: Collection[str]) -> list[str]:
    """The class of each such column. The model may know classes that no sample has."""
    spelt = {column_name(name): name for name in classes}
    written = respelt((found[1] for found in map(LOGIT.fullmatch, columns) if found), classes)
    names = [name if name in classes else spelt.get(column_name(name), name) for name in written]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise BenchError(f"{path} has two columns with the logits of {some(twice)}. Remove one.")
    if known := [name for name in names if name in held]:
        raise BenchError(
            f"{path} has logits of {some(known)}, and a class that the model knows cannot be held out. Hold out "
            "another, or give --ood."
        )
    if names and (lacking := [f"logit_{name}" for name in classes if name not in names and name not in held]):
        raise BenchError(f"{path} has no column {some(lacking)}. Add it, or treat that class as OOD with --hold-out.")
    return names


def probability_total(path: object, parts: Iterable[np.ndarray]) -> float | None:
    """What each row adds up to, if the values are probabilities: 1, or 100 for percentages."""
    sums, largest, count = [], 0.0, 0
    for part in parts:
        if not part.size or (part < 0).any():
            return None
        sums.append(part.sum(1, dtype=float))
        largest, count = max(largest, float(part.max())), count + part.size
    if not sums:
        return None
    totals = np.concatenate(sums)
    for total in (1.0, 100.0):
        if largest <= total * ROUNDED_UP and totals.all() and np.median(np.abs(totals / total - 1)) < 0.02:
            return total
    if largest <= 1 and count >= _FEWEST:
        raise BenchError(
            f"the logits in {path} all lie between 0 and 1, as probabilities do, but a row's do not add up to 1. If "
            "they are probabilities, divide each by its row's sum. If they are logits, subtract 1 from them all."
        )
    return None


def check_kind(values: np.ndarray, vectors: Vectors) -> None:
    """Probabilities would pass for a doubtful model's logits. The other way round, each row is out of range."""
    if vectors.logit_range and not vectors.probability_total:
        given = values[:, -len(vectors.logits) :]
        if given.size >= _FEWEST and ((given >= 0) & (given <= 1)).all() and np.allclose(given.sum(1), 1, atol=0.02):
            raise BenchError("the logit columns hold probabilities, but this model was run on logits. Give logits.")


def logit_range(parts: Iterable[np.ndarray]) -> tuple[float, float]:
    """For `Vectors.logit_range`: well beyond the logits that are not masks, such as -1e9."""
    ends = []
    for part in parts:
        top = part.max(1).astype(float)
        ends.append(np.stack([top, np.where(part >= top[:, None] - _MASKED, part, np.inf).min(1)], 1))
    tops, bottoms = np.concatenate(ends).T
    # A whole row may be masked too, and a class may be forced with a huge logit.
    lower, middle, upper = np.quantile(tops, [0.25, 0.5, 0.75], method="nearest")
    usual = np.abs(tops - middle) <= _MASKED + 100 * (upper - lower)
    low, high = bottoms[usual].min(), tops[usual].max()
    width = max(high - low, 4)
    floor = min(low, tops[usual].min() - NEGLIGIBLE) - width / 2
    # As float32, so that a logit which was raised to the floor equals it.
    return float(np.float32(floor)), float(np.float32(high + 2 * width))
