"""Fits an export's error bound, or says why there is none and what would do."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.proportions import Pool, RateTest, Stratum
from bench.shipping.bound_search import BoundSearch, Traffic
from bench.shipping.verdicts import Noise, Thresholds

_ROUND_RATES = [each / 10**power for power in range(7, 1, -1) for each in (10, 12, 15, 20, 25, 30, 40, 50, 70)]
_FACTORS = np.geomspace(1.2, 1e6, 100).tolist()
# Some samples are unknown, and a count that only just does would fail half the time.
_SURELY_ACCEPTED = 0.8


class NoBound(BenchError):
    """With what its message says, as numbers."""

    def __init__(self, message: str, looser_rate: float | None = None, groups_needed: int | None = None) -> None:
        super().__init__(message)
        self.looser_rate, self.groups_needed = looser_rate, groups_needed


@dataclass(frozen=True)
class Bound:
    max_error: float
    ood_share: float = 0.0

    def fit(
        self, sets: Mapping[Role, Predictions], pools: Mapping[Role, Pool], keep: float, noise: Noise, noun: str
    ) -> Thresholds:
        """`sets` are the predictions on the validation and calibration sets, and `pools` the data's."""
        wanted = [role for role in pools if self.ood_share or not role.is_ood]
        has_ood = any(role.stage == Role.CALIBRATION and role.is_ood for role in sets)
        if self.ood_share and not has_ood and not any(role.is_ood for role in pools):
            raise NoBound(f"--ood-share needs OOD {noun}s like those you expect. Run again with --ood or --hold-out.")
        if Role.CALIBRATION not in sets or (self.ood_share and not has_ood):
            raise self._too_few({role: pools[role] for role in wanted}, noun)
        validation, calibration = (
            Traffic.of(sets, pools, each, self.ood_share) for each in (Role.VAL, Role.CALIBRATION)
        )
        search = BoundSearch(validation, calibration, keep, noise)
        if found := search.thresholds(self.max_error):
            return found
        raise self._not_shown(search, {role: pools[role] for role in wanted}, noun)

    def _not_shown(self, search: BoundSearch, pools: Mapping[Role, Pool], noun: str) -> NoBound:
        traffic, advice = search.calibration, ""
        looser = next((rate for rate in _ROUND_RATES if rate > self.max_error and search.thresholds(rate)), None)
        if looser and (thresholds := search.thresholds(looser)):
            accepted = traffic.below(thresholds, np.array([thresholds.ambiguous]))[0][0]
            advice = f" --max-error {looser:g} can be had, and accepts {accepted:.0%}."
        every = np.ones(len(traffic.wrong), bool)
        if not RateTest(traffic.strata, self.max_error).shows(~every, every) and pools:
            refusal = self._too_few(pools, noun)
            return NoBound(f"{refusal}{advice}", looser, refusal.groups_needed)
        groups = len(np.unique(traffic.strata[0].groups))
        has = counted(len(traffic.known.labels), f"calibration {noun}")
        has += f" in {counted(groups, 'group')}" if groups < len(traffic.known.labels) else ""
        has += f" and {len(every) - len(traffic.known.labels):,} OOD ones" if traffic.ood_sets else ""
        cause = f"{self._subject}: the model is too often wrong on its {has}, or they are too few to tell.{advice}"
        if not (factor := self._factor(search)):
            return NoBound(f"{cause} For this rate, train a better model.", looser)
        needed = _rounded_up(factor * groups / traffic.pools[0].share)
        unit = "groups" if groups < len(traffic.known.labels) else f"{noun}s"
        times = f"{factor:.1f}" if factor < 10 else f"{_rounded_up(factor):,}"
        more = f"About {times} times the data ({needed:,} {unit} to draw from) might do, if they go as these did."
        return NoBound(f"{cause} {more}", looser, needed)

    def _factor(self, search: BoundSearch) -> float | None:
        """How many times the calibration samples would do. A few right answers at the top say little about many."""

        def does(times: float) -> bool:
            found = search.thresholds(self.max_error, times)
            return bool(found and search.calibration.below(found, np.array([found.ambiguous]))[0][0] >= 0.1)

        return _FACTORS[bisect_left(_FACTORS, True, key=does)] if does(_FACTORS[-1]) else None

    def _too_few(self, pools: Mapping[Role, Pool], noun: str) -> NoBound:
        """Counts, for each kind of sample, the groups that flawless answers would take."""
        shares = {False: 1 - self.ood_share, True: self.ood_share}
        lacks, needed = [], {}
        for is_ood in (False, True)[: 1 + bool(self.ood_share)]:
            kind = [pool for role, pool in pools.items() if role.is_ood == is_ood]
            pool, has = max(kind, key=lambda each: sum(each.counts)), sum(sum(each.counts) for each in kind)
            # Only the reliable answers dilute the wrong ones, and those are ID.
            rate = self.max_error * (1 - self.ood_share) / shares[is_ood]
            needed[is_ood] = _rounded_up(
                max(12, _fewest_groups(pool, min(rate, 0.5), exact=not self.ood_share)) / pool.share
            )
            unit = f"{'OOD ' * is_ood}{noun}s"
            if max(pool.sizes) > 1:
                unit = f"groups of {unit} (of up to {max(pool.sizes):,} each)"
            lacks.append(
                f"{has:,} {unit}, of which {pool.share:.0%} can back it, and about {needed[is_ood]:,} would do"
            )
        return NoBound(
            f"{self._subject}: there is too little data, even if every answer were right. There are "
            f"{'; there are '.join(lacks)}. A model that makes errors needs more.",
            groups_needed=needed[False],
        )

    @property
    def _subject(self) -> str:
        return f"the errors cannot be bounded at {100 * self.max_error:g}%"


def _fewest_groups(pool: Pool, rate: float, *, exact: bool) -> float:
    """Without `exact`, the test is the bet that a mix of ID and OOD samples gets."""
    count = 1000
    ends = np.cumsum(pool.counts) / sum(pool.counts)
    sizes = np.array(pool.sizes)[np.searchsorted(ends, (np.arange(count) + 0.5) / count)]
    groups = np.repeat(np.arange(count), sizes)
    accepted = np.repeat(np.arange(count) % 10 < 10 * _SURELY_ACCEPTED, sizes)

    def does(times: float) -> bool:
        return RateTest([Stratum(groups, pool)], rate, times).shows(np.zeros_like(accepted), accepted)

    factors = np.geomspace(1e-3, 1e7, 1000).tolist()
    return factors[bisect_left(factors, True, hi=len(factors) - 1, key=does)] * count * (1 if exact else 1.25)


def _rounded_up(count: float) -> int:
    """To two digits."""
    step = 10 ** max(0, len(str(int(count))) - 2)
    return int(np.ceil(count / step)) * step
