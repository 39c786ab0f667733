"""What is measured of a run: its metrics and the signs that it has failed. A report keeps them for the next one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench import metrics, stats
from bench.common.checksums import read_checked, sha256, write_checked
from bench.common.hashing import digest
from bench.core.metric import Metric
from bench.core.predictions import Predictions
from bench.core.roles import Selection
from bench.plugins.code import builtin_folder
from bench.plugins.loading import classes_in, code_of
from bench.plugins.registry import Registry

# A score that knows nothing lies this many standard deviations below 0.5 in 0.6% of validation sets.
_CLEARLY = 2.5
Memo = dict[str, list[Any]]
"""The metrics that a report has computed, by the checksums of their predictions."""
_MEMO_FILE = ".metrics.json"


class Flag(StrEnum):
    """What is wrong with a measurement, from the gravest. `results.csv` stores the name, and people read the value."""

    COLLAPSED = "collapsed to one class"
    AT_CHANCE = "near chance"
    CONSTANT = "score constant on validation data"
    UPSIDE_DOWN = "score upside down on validation data"
    BELOW_CHANCE = "score worse than chance on validation data"
    """Noise can explain this one, and not the others."""
    METRIC_FAILED = "the metric failed"
    NONE = ""

    __repr__ = str.__repr__


COLLAPSES = COLLAPSED, AT_CHANCE = Flag.COLLAPSED, Flag.AT_CHANCE
SCORE_FAULTS = CONSTANT, UPSIDE_DOWN, BELOW_CHANCE = Flag.CONSTANT, Flag.UPSIDE_DOWN, Flag.BELOW_CHANCE


@dataclass(frozen=True)
class Measurement:
    selection: Selection
    flag: Flag
    ood_set: str
    """Empty for a metric of the ID test set alone."""
    metric: str
    value: float
    """NaN where the run is not done, or where the method has no such value."""
    note: str
    shift: str
    """The shifted set that stands in the place of the ID test set, if any."""

    @property
    def place(self) -> tuple[str, ...]:
        return self.metric, self.selection, self.ood_set, self.shift


Metrics = Mapping[str, Metric]


def metrics_in(registry: Registry) -> Metrics:
    return {name: found.plugin() for name, found in registry.metrics.items()}


METRICS: Metrics = {
    each.name: each()
    for file in sorted(builtin_folder("metrics").glob("*.py"))
    for each in classes_in(file)
    if issubclass(each, Metric) and "name" in vars(each)
}
"""The shipped ones."""
POSTER_METRICS = ("accuracy", "ece", "nll", "brier", "auroc")


def collapse_of(test: Predictions) -> Flag:
    """How a network has failed to learn, if it has: one of `COLLAPSES`."""
    answers, counts = test.probs.argmax(1), np.bincount(test.labels)
    predicted, true = np.bincount(answers).max() / len(answers), counts.max() / len(answers)
    if predicted >= 0.99 > true or predicted == 1 > true:
        return COLLAPSED
    recall = np.mean(np.bincount(test.labels, answers == test.labels)[counts > 0] / counts[counts > 0])
    chance = 1 / test.probs.shape[1]
    # Among many classes, even a low accuracy is far above chance.
    return AT_CHANCE if recall < min(chance + 0.15 * (1 - chance), 3 * chance + 2 / len(answers)) else Flag.NONE


def score_fault(val: Predictions, val_ood: Predictions | None) -> Flag:
    """One of `SCORE_FAULTS`, if the score has one.

    Without OOD images, the errors should have the higher scores. They are few, and no OOD score is made to find them,
    so only a clear failure counts there.
    """
    wrong = val.probs.argmax(1) != val.labels
    low, high = (val.score, val_ood.score) if val_ood else (val.score[~wrong], val.score[wrong])
    if len(low) + len(high) > 1 and np.ptp(np.concatenate([low, high])) == 0:
        return CONSTANT
    if not len(low) or not len(high):
        return Flag.NONE
    # The standard deviation of the AUROC of a score that knows nothing.
    lows, highs = (_units(val), _units(val_ood)) if val_ood else (_units(val, ~wrong), _units(val, wrong))
    noise = ((lows + highs + 1) / (12 * lows * highs)) ** 0.5
    if (auroc := metrics.auroc(low, high)) < 0.5 - _CLEARLY * noise:
        return UPSIDE_DOWN
    return BELOW_CHANCE if val_ood and auroc < 0.5 else Flag.NONE


def gravest(flags: Iterable[Flag]) -> Flag:
    return min(set(flags), key=list(Flag).index, default=Flag.NONE)


def _units(predictions: Predictions, rows: np.ndarray | slice = slice(None)) -> float:
    """How many independent samples those `rows` are worth, if each group's are alike."""
    if predictions.groups is None:
        return len(predictions.score[rows])
    return stats.effective_count(np.unique(predictions.groups[rows], return_counts=True)[1])


def read_memo(out: Path) -> Memo:
    stored = read_checked(out / "report" / _MEMO_FILE)
    return stored["values"] if stored and stored.get("code") == measuring_code() else {}


def write_memo(report: Path, memo: Memo) -> None:
    write_checked(report / _MEMO_FILE, {"code": measuring_code(), "values": memo})


@cache
def measuring_code(*metrics: type[Metric]) -> str:
    """A hash of the modules that measure a run, and of these plugins."""
    modules = ("metrics", "curves", "stats", "results/gaps", "results/measures", "results/runs")
    return digest([sha256(Path(__file__).parents[1] / f"{name}.py") for name in modules], list(map(code_of, metrics)))
