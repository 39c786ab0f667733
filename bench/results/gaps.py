"""How far the choice of test samples could move the gap between two rows. A group counts as one draw."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bench import stats
from bench.common.hashing import digest
from bench.core.predictions import Predictions
from bench.core.roles import Role, Selection
from bench.results.runs import Run

_BINS = 15
WITH_OWN_MARGIN = ("auroc", "accuracy", "nll")
Weights = Mapping[str, float]
"""The share of each OOD set in a mean."""
Placements = Mapping[str, Sequence[np.ndarray]]
"""By the OOD set: those of the ID samples against it, and those of its own."""


def sample_margin(first: Sequence[Run], second: Sequence[Run], metric: str, selection: str, weights: Weights) -> float:
    """For the mean over these runs, and for AUROC over the OOD sets with their `weights`. NaN for other metrics."""
    if metric == "auroc":
        ours, theirs = (_weighted(_placements(runs, selection, weights), weights) for runs in (first, second))
        groups = [first[0].predictions(selection, role).groups for role in (Role.TEST, *map(Role.ood_test, weights))]
        return stats.delong_margin([a - b for a, b in zip(ours, theirs, strict=True)], groups)
    if metric not in ("accuracy", "nll", "ece"):
        return np.nan
    our_terms, their_terms = (
        np.hstack([terms(run.predictions(selection), metric) / len(runs) for run in runs]) for runs in (first, second)
    )
    if (tested := first[0].predictions(selection).groups) is not None:
        return stats.jackknife_margin(our_terms, their_terms, tested)
    return stats.bootstrap_margin(our_terms, their_terms)


def own_margins(runs: Sequence[Run], metric: str, selection: Selection, means: Sequence[Weights]) -> list[float]:
    """As `sample_margin`, for one row's own value of each of these `means`. ECE has none, since it is biased upwards.

    They are kept with the metrics, so that a table after `add` costs only the new row.
    """
    if not runs or metric not in WITH_OWN_MARGIN:
        return [np.nan] * len(means)
    memo, key = runs[0].memo, digest("margins", metric, means, [run.memo_key(selection) for run in runs])
    if key not in memo:
        groups = runs[0].predictions(selection).groups
        if metric == "auroc":
            placed = _placements(runs, selection, dict.fromkeys(name for weights in means for name in weights))
            of_ood = {name: runs[0].predictions(selection, Role.ood_test(name)).groups for name in placed}
            memo[key] = [
                stats.delong_margin(_weighted(placed, each), [groups, *map(of_ood.get, each)]) for each in means
            ]
        else:
            values = np.mean([terms(run.predictions(selection), metric)[:, 0] for run in runs], 0)
            memo[key] = [stats.delong_margin([values], [groups])] * len(means)
    return memo[key]


def terms(test: Predictions, metric: str) -> np.ndarray:
    """N×M values whose absolute column means add up to the metric."""
    right = test.probs.argmax(1) == test.labels
    if metric == "accuracy":
        return right[:, None].astype(float)
    if metric == "nll":
        return -np.log(np.take_along_axis(test.probs, test.labels[:, None], 1).clip(1e-8))
    confidence = test.probs.max(1)
    return np.eye(_BINS)[np.searchsorted(np.arange(1, _BINS) / _BINS, confidence)] * (right - confidence)[:, None]


def _placements(runs: Sequence[Run], selection: str, ood_sets: Iterable[str]) -> Placements:
    """As means over the runs."""
    known = [run.predictions(selection).score for run in runs]

    def against(name: str) -> list[np.ndarray]:
        unknown = (run.predictions(selection, Role.ood_test(name)).score for run in runs)
        return [np.mean(each, 0) for each in zip(*map(stats.placements, known, unknown), strict=True)]

    return {name: against(name) for name in ood_sets}


def _weighted(placed: Placements, weights: Weights) -> list[np.ndarray]:
    """Those of the ID set, which all OOD sets share, and then those of each OOD set."""
    known = np.sum([weight * placed[name][0] for name, weight in weights.items()], 0)
    return [known, *(weight * placed[name][1] for name, weight in weights.items())]
