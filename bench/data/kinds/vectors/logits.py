"""The columns that hold a model's logits or probabilities."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import column_name, some
from bench.data.kinds.vectors import NEGLIGIBLE, ROUNDED_UP, VectorKind, with_plain_logits
from bench.data.own.spellings import respelt

LOGIT = re.compile(r"logit[_ -](.+)", re.IGNORECASE)
OUTPUT = re.compile(r"(?:logit|prob(?:a|s|ability)?)[_ -](.+)", re.IGNORECASE)
# A logit this far below its row's largest has the probability zero in float64, whatever its value.
_MASKED = 750
# Fewer logits may all lie between 0 and 1 by chance.
FEWEST = 20


def logit_count(columns: Sequence[str]) -> int:
    return sum(bool(LOGIT.fullmatch(name)) for name in columns)


def outputs_among(columns: Sequence[str], labels: Collection[str]) -> tuple[list[str], list[str]]:
    """The columns that hold a model's outputs, and those of its probabilities that its logits make needless.

    Columns such as prob_rain are ordinary features, unless one of them is named after a class.
    """
    logits = list(filter(LOGIT.fullmatch, columns))
    others = {name: found[1] for name in columns if name not in logits and (found := OUTPUT.fullmatch(name))}
    if not set(map(column_name, respelt(others.values(), labels))) & set(map(column_name, labels)):
        return logits, []
    return (logits, list(others)) if logits else (list(others), [])


def logit_classes(path: Path, columns: Sequence[str], classes: Sequence[str], held: Collection[str]) -> list[str]:
    """The class of each such column. The model may know classes that no sample has."""
    spelt = {column_name(name): name for name in classes}
    written = respelt((found[1] for found in map(OUTPUT.fullmatch, columns) if found), classes)
    names = [name if name in classes else spelt.get(column_name(name), name) for name in written]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise BenchError(f"{path} has two columns with the logits of {some(twice)}. Remove one.")
    if known := [name for name in names if name in held]:
        raise BenchError(
            f"{path} has logits of {some(known)}, and a class that the model knows cannot be held out. Hold out "
            "another, or give --ood."
        )
    if len(names) == 1:
        if len({*classes, *names} - {*held}) != 2:
            raise BenchError(
                f"{path} has only the logit of {names[0]!r}, and the labels {some(classes)}. One column serves for two "
                "classes, and is named logit_<class> or prob_<class> after one of them. With more classes, give a "
                "column for each."
            )
    elif names and (lacking := [name for name in classes if name not in names and name not in held]):
        lacking = [f"{'logit' if LOGIT.fullmatch(columns[0]) else 'prob'}_{name}" for name in lacking]
        raise BenchError(f"{path} has no column {some(lacking)}. Add it, or treat that class as OOD with --hold-out.")
    return names


def logit_remarks(columns: Sequence[str], total: float | None, values: np.ndarray) -> Iterator[str]:
    """How these columns of a model's outputs were read."""
    if len(columns) == 1:
        kind = "probability" if total else "log-odds"
        yield f"The column {columns[-1]} is read as the {kind} of its class against the other."
        if not total and (values[:, -1] >= 0).all():
            yield "It is never negative, so the model always answers that class. Divide any percentages by 100."
    elif total and LOGIT.fullmatch(columns[0]):
        yield "The logit columns hold probabilities, so their logarithms are taken as the logits."


def total_of(path: Path, columns: Sequence[str], values: np.ndarray) -> float | None:
    """The `probability_total` of these columns of a model's outputs."""
    if not columns or LOGIT.fullmatch(columns[0]):
        return probability_total(path, values)
    with suppress(BenchError):
        if total := probability_total(path, values):
            return total
    raise BenchError(
        f"in {path}, {some(columns)} cannot be a model's probabilities, which lie between 0 and 1 and add up to 1. "
        "Give one for each class. To train on such a column, start its name with keep_."
    )


def probability_total(path: Path, values: np.ndarray) -> float | None:
    """What each row adds up to, if the values are probabilities: 1, or 100 for percentages.

    A single column from 0 to 1 is the probability of one of two classes.
    """
    if not values.size or (values < 0).any():
        return None
    totals, largest = values.sum(1, dtype=float), float(values.max())
    if values.shape[1] == 1:
        return 1.0 if largest <= ROUNDED_UP else None
    for total in (1.0, 100.0):
        if largest <= total * ROUNDED_UP and totals.all() and np.median(np.abs(totals / total - 1)) < 0.02:
            return total
    if largest <= 1 and values.size >= FEWEST:
        raise BenchError(
            f"the logits in {path} all lie between 0 and 1, as probabilities do, but a row's do not add up to 1. If "
            "they are probabilities, divide each by its row's sum. If they are logits, subtract 1 from them all."
        )
    return None


def check_kind(values: np.ndarray, vectors: VectorKind) -> None:
    """Probabilities would pass for an uncertain model's logits. The other way round, each row is out of range."""
    if vectors.logits and not vectors.probability_total:
        given = values[:, -len(vectors.logits) :]
        adds_up = len(vectors.logits) == 1 or np.allclose(given.sum(1), 1, atol=0.02)
        if given.size >= FEWEST and ((given >= 0) & (given <= 1)).all() and adds_up:
            raise BenchError("the logit columns hold probabilities, but this model was run on logits. Give logits.")


def logit_range(values: np.ndarray, count: int, total: float | None) -> list[float]:
    """For `VectorKind.logit_range`: well beyond those of the last `count` columns that are not masks, such as -1e9.

    A single logit masks no class, and is scaled as a feature.
    """
    if count < 2:
        return []
    logits = with_plain_logits(values[:, -count:], count, total, ())
    tops = logits.max(1).astype(float)
    bottoms = np.where(logits >= tops[:, None] - _MASKED, logits, np.inf).min(1).astype(float)
    # A whole row may be masked too, and a class may be forced with a huge logit.
    lower, middle, upper = np.quantile(tops, [0.25, 0.5, 0.75], method="nearest")
    usual = np.abs(tops - middle) <= _MASKED + 100 * (upper - lower)
    low, high = bottoms[usual].min(), tops[usual].max()
    width = max(high - low, 4)
    floor = min(low, tops[usual].min() - NEGLIGIBLE) - width / 2
    # As float32, so that a logit which was raised to the floor equals it.
    return np.array([floor, high + 2 * width], np.float32).tolist()
