"""The poster's three verdicts, the thresholds between them, and the rates that those reach."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from bench import curves, proportions
from bench.core.predictions import Predictions

VERDICTS = ("reliable", "ambiguous", "unknown")
KEEP = 0.95
_ROUNDING = 2e-6

Noise = Mapping[str, np.ndarray]
"""By a value's name: how far it moves for each validation sample, when another batch or library computes it."""


@dataclass(frozen=True)
class Thresholds:
    """Where a method lacks a kind of uncertainty, its OOD score serves, or 1 − max p."""

    keep: float
    unknown_by: Literal["epistemic", "score"]
    unknown: float
    ambiguous_by: Literal["aleatoric", "one_minus_max"]
    ambiguous: float

    def values(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Those that are compared with `unknown` and with `ambiguous`."""
        return value_of(predictions, self.unknown_by), value_of(predictions, self.ambiguous_by)

    def numbers(
        self, ood_score: np.ndarray, ambiguity: np.ndarray, out_of_range: np.ndarray | None = None
    ) -> np.ndarray:
        """Places in `VERDICTS`. Unknown comes first: the probabilities of what a model does not know mean little."""
        known = (ood_score <= self.unknown) & np.isfinite(ood_score) & np.isfinite(ambiguity)
        return np.where(known if out_of_range is None else known & ~out_of_range, ambiguity > self.ambiguous, 2)


@dataclass(frozen=True, eq=False)
class Rate:
    """Masks of a set's samples: those that are counted, and the hits among them."""

    hits: np.ndarray
    counted: np.ndarray
    groups: np.ndarray | None

    @property
    def share(self) -> str:
        return f"{self.hits.sum() / self.counted.sum():.1%}" if self.counted.any() else "n/a"

    @property
    def count(self) -> str:
        return f"{self.hits.sum():,} of {self.counted.sum():,}"

    @property
    def interval(self) -> str:
        if not self.counted.any():
            return "n/a"
        return "{:.1%} to {:.1%}".format(*proportions.interval(self.hits, self.counted, self.groups))

    def __str__(self) -> str:
        return f"{self.share} ({self.count}; {self.interval})" if self.counted.any() else "n/a"


def value_of(predictions: Predictions, name: str) -> np.ndarray:
    return curves.one_minus_max(predictions.probs) if name == "one_minus_max" else getattr(predictions, name)


def unknown_score(predictions: Predictions) -> np.ndarray:
    """What the verdict unknown goes by."""
    return predictions.score if predictions.epistemic is None else predictions.epistemic


def clear_cuts(values: np.ndarray, noise: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The thresholds that rounding moves none of `values` across, ascending, and how many values are below each.

    Equal samples give a heap of values that differ in their last digits, and a threshold on it would cut it at random.
    """
    order = np.argsort(values)
    ordered = values[order]
    reach = _ROUNDING * np.abs(ordered) + (0 if noise is None else 4 * noise[order])
    tops, bottoms = np.maximum.accumulate(ordered + reach), np.minimum.accumulate((ordered - reach)[::-1])[::-1]
    (gaps,) = np.nonzero(tops[:-1] < bottoms[1:])
    above_all = tops[-1] + (1e-4 * abs(tops[-1]) or 1e-6)
    return np.append((tops[gaps] + bottoms[gaps + 1]) / 2, above_all), np.append(gaps + 1, len(values))


def fit_thresholds(validation: Predictions, keep: float = KEEP, noise: Noise | None = None) -> Thresholds:
    """Each lies in the first gap between values that has at least the share `keep` of ID validation samples below."""
    # In floats, 0.55 × 100 is a little over 55.
    rank = math.ceil(Fraction(str(keep)) * len(validation.score))

    def threshold(name: str) -> float:
        cuts, below = clear_cuts(value_of(validation, name), (noise or {}).get(name))
        return float(cuts[np.searchsorted(below, rank)])

    unknown_by: Literal["epistemic", "score"] = "score" if validation.epistemic is None else "epistemic"
    ambiguous_by: Literal["aleatoric", "one_minus_max"] = (
        "one_minus_max" if validation.aleatoric is None else "aleatoric"
    )
    return Thresholds(keep, unknown_by, threshold(unknown_by), ambiguous_by, threshold(ambiguous_by))


def verdicts(predictions: Predictions, thresholds: Thresholds) -> np.ndarray:
    return np.array(VERDICTS)[thresholds.numbers(*thresholds.values(predictions), predictions.out_of_range)]


def rates(predictions: Predictions, thresholds: Thresholds) -> dict[str, Rate]:
    """Each verdict's share; for ID samples also the `errors` among all, and the `reliable errors`."""
    given, groups = verdicts(predictions, thresholds), predictions.groups
    every, reliable = np.ones(len(given), bool), given == "reliable"
    found = {verdict: Rate(given == verdict, every, groups) for verdict in VERDICTS}
    if (predictions.labels >= 0).all():
        wrong = predictions.probs.argmax(1) != predictions.labels
        found |= {"errors": Rate(wrong, every, groups), "reliable errors": Rate(wrong & reliable, reliable, groups)}
    return found
