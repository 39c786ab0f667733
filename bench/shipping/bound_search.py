"""Thresholds under which reliable answers are wrong at most at a given rate, with 95% confidence.

This is Learn then Test (Angelopoulos et al., 2021). Validation samples fix the threshold of unknown and a row of
candidates for that of ambiguous. Calibration samples, which have chosen nothing, then test the candidates from the
strictest on, until one fails. One early error would end such a sequence, so up to four start at different depths and
share the 5%. A sequence that reaches the next one hands its share on (Wiens, 2003).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.proportions import LEVEL, Pool, RateTest, Stratum
from bench.shipping.verdicts import Noise, Thresholds, clear_cuts, fit_thresholds, value_of

_MOST_STARTS, _MOST_CUTS = 4, 300
_STRICTER_KEEPS = (0.92, 0.88, 0.84, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)


@dataclass(frozen=True, eq=False)
class Traffic:
    """An ID set and any OOD sets, weighted so that `ood_share` of the whole is OOD."""

    known: Predictions
    ood_sets: Sequence[Predictions]
    pools: Sequence[Pool]
    ood_share: float

    @classmethod
    def of(
        cls, sets: Mapping[Role, Predictions], pools: Mapping[Role, Pool], stage: Role, ood_share: float
    ) -> "Traffic":
        roles = [stage, *(role for role in sets if role.stage == stage and role.is_ood and ood_share)]
        known, *ood_sets = (sets[role] for role in roles)
        return cls(known, ood_sets, [pools.get(role, Pool()) for role in roles], ood_share if ood_sets else 0)

    @property
    def sets(self) -> list[Predictions]:
        return [self.known, *self.ood_sets]

    @cached_property
    def strata(self) -> list[Stratum]:
        """The OOD sets divide their share by their sizes."""
        counts = [len(each.labels) for each in self.sets]
        shares = [1 - self.ood_share, *(self.ood_share * count / sum(counts[1:]) for count in counts[1:])]
        lone = np.split(np.arange(sum(counts), dtype="<u8"), np.cumsum(counts)[:-1])
        groups = [own if each.groups is None else each.groups for each, own in zip(self.sets, lone, strict=True)]
        return list(map(Stratum, groups, self.pools, shares))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.full(len(each.groups), each.share / len(each.groups)) for each in self.strata])

    @cached_property
    def wrong(self) -> np.ndarray:
        """An OOD sample has the label −1, so every answer to it is."""
        return np.concatenate([each.probs.argmax(1) != each.labels for each in self.sets])

    def ambiguities(self, thresholds: Thresholds) -> np.ndarray:
        """Each sample's 1 − max p; infinity where it is unknown."""
        values = [(*thresholds.values(each), each.out_of_range) for each in self.sets]
        return np.concatenate([np.where(thresholds.numbers(*each) == 2, np.inf, each[1]) for each in values])

    def below(self, thresholds: Thresholds, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each cut: the share of the traffic that is reliable, and the share that is reliable and wrong."""
        places = np.searchsorted(cuts, self.ambiguities(thresholds))
        accepted, wrong = (np.bincount(places, self.weights * each, len(cuts) + 1) for each in (1, self.wrong))
        return accepted.cumsum()[:-1], wrong.cumsum()[:-1]


@dataclass(frozen=True, eq=False)
class BoundSearch:
    validation: Traffic
    calibration: Traffic
    keep: float
    noise: Noise

    def thresholds(self, rate: float, times: float = 1.0) -> Thresholds | None:
        """The loosest that are shown to hold `rate`. With `times` it is a forecast for that many times the samples."""
        test = RateTest(self.calibration.strata, rate, times)
        base, level, found = self._unknown(test), 0.0, None
        ambiguities, levels = self.calibration.ambiguities(base), self._levels(test, base)
        for cut, more in zip(self._cuts.tolist(), levels, strict=True):
            if level := level + more:
                if test.shows(self.calibration.wrong & (ambiguities <= cut), ambiguities <= cut, level):
                    found = replace(base, ambiguous=cut)
                else:
                    level = 0
        return found

    @cached_property
    def _cuts(self) -> np.ndarray:
        cuts, below = clear_cuts(value_of(self.validation.known, "one_minus_max"), self.noise.get("one_minus_max"))
        spread = np.unique(np.searchsorted(below, np.linspace(0, below[-1], _MOST_CUTS)))
        return np.append(cuts[spread[:-1]], 1.0)

    @cached_property
    def _candidates(self) -> list[tuple[Thresholds, np.ndarray, np.ndarray]]:
        """For the threshold of unknown. Only OOD traffic is a reason to make it stricter than `keep` says."""
        keeps = [self.keep, *(each for each in _STRICTER_KEEPS if each < self.keep and self.validation.ood_sets)]
        fitted = (fit_thresholds(self.validation.known, each, self.noise) for each in keeps)
        bases = [replace(each, ambiguous_by="one_minus_max") for each in fitted]
        return [(each, *self.validation.below(each, self._cuts)) for each in bases]

    def _unknown(self, test: RateTest) -> Thresholds:
        """The candidate that should accept the most, or else come nearest to the rate, going by validation."""

        def prospect(accepted: np.ndarray, wrong: np.ndarray) -> float:
            margin = test.least_trials() * test.rate + 2 * np.sqrt(test.heaviest * wrong)
            bounds = (wrong + margin) / accepted.clip(min=1e-9)
            return float(np.where(bounds <= test.rate, accepted, -bounds).max())

        return max(self._candidates, key=lambda each: prospect(*each[1:]))[0]

    def _levels(self, test: RateTest, base: Thresholds) -> np.ndarray:
        """What each cut is given of the 5%. No sequence starts where even flawless answers would be too few."""
        accepted, wrong = next(each[1:] for each in self._candidates if each[0] is base)
        most = max(accepted[-1], 1e-9)
        starts = int(np.clip(1 + math.log2(most / test.least_trials()), 1, _MOST_STARTS))
        depths = np.geomspace(min(most, 1.4 * test.least_trials(LEVEL / starts)), most, starts)
        places = np.where(depths < most * (1 - 1e-9), np.searchsorted(accepted, depths), len(accepted) - 1)
        # Nor where validation shows clearly more errors than the rate allows.
        allowed = test.rate * accepted[places]
        is_hopeful = wrong[places] <= allowed + 2 * np.sqrt(allowed * self.validation.weights.max())
        places = places[is_hopeful] if is_hopeful.any() else places
        return np.bincount(places, minlength=len(accepted)) * LEVEL / len(places)
