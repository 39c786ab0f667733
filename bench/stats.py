"""Comparisons between rows, over seeds and over test samples, as pure functions. A seed that a row lacks is NaN."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

__all__ = ["Gap", "paired"]

LEVEL = 0.05
_RESAMPLES = 500


@dataclass(frozen=True)
class Difference:
    """The mean of paired differences, its 95% interval and the two-sided p of the t-test; NaN where undefined."""

    mean: float
    low: float
    high: float
    p: float
    n: int


@dataclass(frozen=True)
class Ranking:
    best: int | None
    """Among the rows with two seeds or more. None where fewer than two rows have them."""
    differences: dict[int, Difference]
    """Each other row that shares two seeds with the best, less the best. Here `p` is corrected."""

    @property
    def tied(self) -> list[int]:
        """The rows that do not differ significantly from the best."""
        return [row for row, difference in self.differences.items() if difference.p > LEVEL]

    @property
    def behind(self) -> list[int]:
        return [row for row, difference in self.differences.items() if difference.p <= LEVEL]


@dataclass(frozen=True)
class Gap:
    """One row's mean less another's. Each margin is half of a 95% interval, and NaN where it cannot be measured."""

    mean: float
    seeds: int
    seed_margin: float
    image_margin: float
    """That of the test samples, of whatever kind."""

    @property
    def margin(self) -> float:
        """From both sources. Noise that is new in each seed is in both, so this errs on the wide side."""
        known = [each for each in (self.seed_margin, self.image_margin) if not np.isnan(each)]
        return math.hypot(*known) if known else np.nan

    @property
    def is_clear(self) -> bool:
        return abs(self.mean) > self.margin


def paired(first: ArrayLike, second: ArrayLike) -> Difference:
    """`first` less `second`, over the seeds that both have."""
    gaps = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    gaps = gaps[~np.isnan(gaps)]
    count, mean = len(gaps), float(gaps.mean()) if len(gaps) else np.nan
    # On a small test set, a few seeds can show the same gap by chance. That measures no variance, and proves nothing.
    if count < 2 or np.ptp(gaps) < 1e-12:
        return Difference(mean, np.nan, np.nan, np.nan if count < 2 else 1.0, count)
    error = float(gaps.std(ddof=1)) / count**0.5
    margin = _critical_t(count) * error
    return Difference(
        mean, mean - margin, mean + margin, float(2 * scipy.special.stdtr(count - 1, -abs(mean) / error)), count
    )


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction, in the order given."""
    values = np.asarray(p_values, dtype=float)
    order, corrected = np.argsort(values), np.empty(len(values))
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(corrected, 1)


def rank(values: ArrayLike, *, higher_is_better: bool) -> Ranking:
    """Tests each of rows×seeds `values` against the row with the best mean.

    The correction is over all pairs of rows. The best is picked after looking, so any pair could have been the one
    tested, and correcting for its comparisons alone would tell equal rows apart too often.
    """
    table = np.asarray(values, dtype=float)
    rows = [row for row in range(len(table)) if np.isfinite(table[row]).sum() >= 2]
    if len(rows) < 2:
        return Ranking(None, {})
    best = rows[order(table[rows], higher_is_better=higher_is_better)[0][0]]
    ordered = [*(row for row in rows if row != best), best]
    tests = {(a, b): paired(table[a], table[b]) for a, b in itertools.combinations(ordered, 2)}
    tests = {pair: test for pair, test in tests.items() if test.n >= 2}
    corrected = holm([test.p for test in tests.values()])
    against_best = ((a, test, p) for ((a, b), test), p in zip(tests.items(), corrected, strict=True) if b == best)
    return Ranking(best, {a: replace(test, p=p) for a, test, p in against_best})


def order(values: ArrayLike, *, higher_is_better: bool) -> list[list[int]]:
    """The rows of rows×seeds `values` from the best, by how many others each beats on the seeds that the two share.

    Rows with the very same values stand together in one list.
    """
    table = np.asarray(values, dtype=float) * (1 if higher_is_better else -1)
    same: dict[bytes, list[int]] = {}
    for row in (row for row in range(len(table)) if np.isfinite(table[row]).any()):
        same.setdefault((np.nan_to_num(table[row], nan=np.inf).round(12) + 0.0).tobytes(), []).append(row)
    if not (groups := list(same.values())):
        return []
    table = table[[group[0] for group in groups]]
    gaps, means = table[:, None] - table, np.nanmean(table, 1)
    leads = np.where(np.isfinite(gaps).any(2), np.nansum(gaps, 2), means[:, None] - means)
    return [groups[index] for index in np.lexsort((-means, -(leads > 0).sum(1)))]


def placements(known: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each ID sample and each OOD sample, the share of the other set that is ranked rightly against it."""

    def share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
        # A search is several times faster for values in order.
        ranked, order, below = np.sort(others), np.argsort(scores), np.empty(len(scores))
        below[order] = np.searchsorted(ranked, scores[order], "left") + np.searchsorted(ranked, scores[order], "right")
        return below / (2 * len(ranked))

    return 1 - share_below(known, unknown), share_below(unknown, known)


def delong_margin(differences: Sequence[np.ndarray], groups: Sequence[np.ndarray | None]) -> float:
    """DeLong et al. (1988), from two rows' differences in their placements on each set.

    Where a set has `groups`, each is one unit, also across the sets, as in Obuchowski (1997).
    """
    variance, counts = 0.0, []
    shared: dict[int, float] = defaultdict(float)
    for each, its_groups in zip(differences, groups, strict=True):
        names, unit, sizes = _units(its_groups, len(each))
        if len(sizes) < 2:
            return np.nan
        counts.append(effective_count(sizes))
        # A unit pulls the mean towards itself, and so seems nearer to it than it is.
        pulls = np.bincount(unit, each - each.mean()) / len(each) / np.sqrt(1 - sizes / len(each))
        if its_groups is None:
            variance += np.square(pulls).sum()
        else:
            for name, pull in zip(names.tolist(), pulls.tolist(), strict=True):
                shared[name] += pull
    return _critical_t(min(counts)) * math.sqrt(variance + sum(pull**2 for pull in shared.values()))


def bootstrap_margin(first: np.ndarray, second: np.ndarray) -> float:
    """A paired bootstrap over the samples, for a metric that is the sum of the absolute column means of N×M terms."""
    count, random = len(first), np.random.RandomState(0)
    terms, gaps = np.hstack([first, second]).astype(np.float32), []
    for _ in range(_RESAMPLES // 50):
        draws = np.stack([np.bincount(random.randint(count, size=count), minlength=count) for _ in range(50)])
        sums = np.abs(draws.astype(np.float32) @ terms).astype(float)
        gaps.append((sums[:, : first.shape[1]].sum(1) - sums[:, first.shape[1] :].sum(1)) / count)
    return float(scipy.special.stdtrit(count - 1, 1 - LEVEL / 2) * np.std(gaps, ddof=1))


def jackknife_margin(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> float:
    """The same for samples in groups, by leaving out one group at a time. A bootstrap underrates a few large groups."""
    _, unit, sizes = _units(groups, len(first))
    if len(sizes) < 2:
        return np.nan

    def without_each(terms: np.ndarray) -> np.ndarray:
        sums = np.stack([np.bincount(unit, column) for column in terms.T], 1)
        return np.abs(sums.sum(0) - sums).sum(1) / (len(terms) - sizes)

    gaps = without_each(first) - without_each(second)
    return _critical_t(effective_count(sizes)) * math.sqrt((len(sizes) - 1) * gaps.var())


def _units(groups: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The independent units' names, each sample's unit, and the units' sizes."""
    return np.unique(np.arange(count) if groups is None else groups, return_inverse=True, return_counts=True)


def effective_count(sizes: np.ndarray) -> float:
    """How many equal units these are worth (Kish, 1965)."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _critical_t(units: float) -> float:
    """Half of the interval, in standard errors."""
    return float(scipy.special.stdtrit(max(units - 1, 1), 1 - LEVEL / 2))
