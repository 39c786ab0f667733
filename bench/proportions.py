"""Tests and intervals for a rate, from samples in independent groups. Inside a group any dependence is allowed.

Lone samples get the exact binomial test. Otherwise the test is a bet against the rate, group by group (Waudby-Smith
and Ramdas, 2024): if the true rate is higher, the winnings have a mean of at most 1, and so reach 20 at most one time
in 20. The stake depends on the most that one group could lose. A few large groups would make it tiny, so only the
first samples of each group are counted, and the others are all taken to be hits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import ArrayLike

LEVEL = 0.05
# Shares of the stake that is safe with a group of the usual size, and the part of the capital that is bet with each.
_STAKES, _CAPITAL = (1, 0.6, 0.3, 0.12, 0.04, 0.012), (0.36, 0.25, 0.19, 0.12, 0.05, 0.03)


@dataclass(frozen=True)
class Pool:
    """The groups that a set was drawn from. A test must also allow for large ones that the draw missed."""

    sizes: Sequence[int] = (1,)
    counts: Sequence[int] = (1,)
    """How many groups have each of the `sizes`."""
    share: float = 1.0
    """The share of the groups that is drawn."""
    withheld: float = 0.0
    """The share of the drawn samples that the set had to give back."""

    @classmethod
    def of(cls, groups: np.ndarray, share: float = 1.0, withheld: float = 0.0) -> "Pool":
        sizes, counts = np.unique(np.unique(groups, return_counts=True)[1], return_counts=True)
        return cls(sizes.tolist(), counts.tolist(), share, withheld)

    def excess(self, cap: int) -> float:
        """The samples that go uncounted for each one that is counted, if `cap` of each group are."""
        counted = np.minimum(self.sizes, cap) @ self.counts
        return float(np.dot(self.sizes, self.counts) / counted / (1 - self.withheld) - 1)

    def best_cap(self, groups: float, rate: float) -> int:
        """The one that should leave the narrowest margin. Only sizes decide it, so it costs no confidence."""

        def margin(cap: int) -> float:
            sizes = np.minimum(self.sizes, cap)
            count = groups * np.average(sizes, weights=self.counts)
            alike = np.average(sizes, weights=sizes * self.counts)
            # A bet is somewhat weaker than the exact test.
            return (
                1.5 * self.excess(cap)
                + (1 if cap == 1 else 1.4) * (3 * cap + 1.3 * math.sqrt(rate * alike * count)) / count
            )

        return min(sorted({1, *self.sizes}), key=margin)


@dataclass(frozen=True, eq=False)
class Stratum:
    """A set of samples that stands for a `share` of the population."""

    groups: np.ndarray
    """For each sample, a number that it shares with those of its group, in any stratum."""
    pool: Pool
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class RateTest:
    """Tests whether at most the share `rate` of the trials are hits. Its masks run over all the strata in turn."""

    strata: Sequence[Stratum]
    rate: float
    times: float = 1.0
    """For a forecast: as if there were this many times the groups."""

    def shows(self, hits: np.ndarray, trials: np.ndarray, level: float = LEVEL) -> bool:
        """True with a chance of at most `level` if the rate is higher. `hits` are among `trials`."""
        weights, excess, group, _ = self._layout
        if self._caps == [1]:
            return self._binomial(int(hits[weights > 0].sum()), int(trials[weights > 0].sum()), level)
        gains = np.bincount(group, weights * (self.rate * trials - hits - (1 - self.rate) * excess))
        gains, repeats = np.unique(gains / (self.heaviest * self.times * (1 - self.rate)), return_counts=True)
        with np.errstate(divide="ignore"):
            winnings = np.log1p(np.outer(self._stakes, gains).clip(min=-1)) @ repeats
        return bool(scipy.special.logsumexp(self.times * winnings, b=_CAPITAL) >= -math.log(level))

    @property
    def heaviest(self) -> float:
        """The largest share of the population that one group can stand for."""
        return self._layout[3] / self.times

    def least_trials(self, level: float = LEVEL) -> float:
        """About the share of the population that must be trials, even with no hit."""
        weights, excess, *_ = self._layout
        return float(-math.log(level) * self.heaviest + weights @ excess) / self.rate

    @cached_property
    def _stakes(self) -> np.ndarray:
        """They suit the usual group, as far as is safe with the heaviest. Only sizes decide them."""
        weights, _, group, heaviest = self._layout
        each = np.bincount(group, weights)
        return np.minimum(1, np.array(_STAKES) * max(1, heaviest / np.average(each, weights=each)))

    @cached_property
    def _caps(self) -> list[int]:
        return [each.pool.best_cap(self.times * len(np.unique(each.groups)), self.rate) for each in self.strata]

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Each sample's weight, which is 0 past the cap, its excess and its group; and the heaviest group's weight."""
        weights, excess, heaviest = [], [], []
        for each, cap in zip(self.strata, self._caps, strict=True):
            counted, more = turns(each.groups) < cap, each.pool.excess(cap)
            weights.append(counted * each.share / (1 + more) / counted.sum())
            excess.append(np.full(len(counted), more))
            heaviest.append(cap * each.share / counted.sum())
        distinct, group = np.unique(np.concatenate([each.groups for each in self.strata]), return_inverse=True)
        are_shared = len(distinct) < sum(len(np.unique(each.groups)) for each in self.strata)
        return np.concatenate(weights), np.concatenate(excess), group, (sum if are_shared else max)(heaviest)

    def _binomial(self, hits: int, trials: int, level: float) -> bool:
        weights, excess, *_ = self._layout
        count, rate = np.count_nonzero(weights), self.rate
        if trials and excess[0]:
            # The uncounted hits weigh the more, the fewer trials there are. A tenth of the level bounds those.
            fewest = scipy.special.betaincinv(self.times * trials, self.times * (count - trials) + 1, level / 10)
            rate, level = rate - (1 - rate) * excess[0] / fewest, 0.9 * level
        return rate > 0 and bool(chance_of_so_few(self.times * hits, self.times * trials, rate) <= level)


def interval(hits: np.ndarray, trials: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """Of the rate of `hits` among `trials`, at 95%. For lone samples it is Clopper and Pearson's."""
    if groups is None or len(np.unique(groups)) == len(groups):
        some, others = int(hits.sum()), int((trials & ~hits).sum())
        low = scipy.special.betaincinv(some, others + 1, LEVEL / 2) if some else 0
        return float(low), float(scipy.special.betaincinv(some + 1, others, 1 - LEVEL / 2) if others else 1)
    strata = [Stratum(groups, Pool.of(groups))]

    def upper(counted: np.ndarray) -> float:
        low, high = counted.sum() / trials.sum(), 1.0
        while high - low > 2e-4:
            middle = (low + high) / 2
            low, high = (low, middle) if RateTest(strata, middle).shows(counted, trials, LEVEL / 2) else (middle, high)
        return high

    return 1 - upper(trials & ~hits), upper(hits)


def chance_of_so_few(hits: ArrayLike, count: ArrayLike, rate: float) -> np.ndarray:
    """P(X ≤ hits) for X ~ Binomial(count, rate). The counts need not be whole."""
    others = np.asarray(count, float) - hits
    return np.where(others > 0, scipy.special.betainc(np.maximum(others, 1e-9), np.asarray(hits) + 1, 1 - rate), 1)


def turns(groups: np.ndarray) -> np.ndarray:
    """For each sample, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    before = np.empty(len(groups), int)
    before[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return before


def design_effect(values: np.ndarray, groups: np.ndarray | None) -> float:
    """An estimate of how many times the variance of their mean is that of independent samples; at least 1."""
    if groups is None:
        return 1.0
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    most, offsets = float(sizes @ sizes / len(group)), values - values.mean()
    if len(sizes) < 2 or not offsets.any():
        return most if len(sizes) < 2 else 1.0
    ratio = np.square(np.bincount(group, offsets)).sum() / (offsets @ offsets)
    return float(np.clip(ratio * len(sizes) / (len(sizes) - 1), 1, most))
