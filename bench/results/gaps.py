"""How far the choice of test samples could move the gap between two rows. A group counts as one draw."""

from collections.abc import Mapping, Sequence

import numpy as np

from bench import stats
from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.results.runs import Run

_BINS = 15


def sample_margin(
    first: Sequence[Run], second: Sequence[Run], metric: str, selection: str, weights: Mapping[str, float]
) -> float:
    """For the mean over these runs, and for AUROC over the OOD sets with their `weights`. NaN for other metrics."""
    if metric == "auroc":
        ours, theirs = (_placements(runs, selection, weights) for runs in (first, second))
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


def own_margin(runs: Sequence[Run], metric: str, selection: str, weights: Mapping[str, float]) -> float:
    """As `sample_margin`, for one row's own value. ECE has none, since it is biased upwards."""
    if metric not in ("auroc", "accuracy", "nll"):
        return np.nan
    roles = [Role.TEST, *(map(Role.ood_test, weights) if metric == "auroc" else ())]
    groups = [runs[0].predictions(selection, role).groups for role in roles]
    if metric == "auroc":
        return stats.delong_margin(_placements(runs, selection, weights), groups)
    return stats.delong_margin([np.mean([terms(run.predictions(selection), metric)[:, 0] for run in runs], 0)], groups)


def terms(test: Predictions, metric: str) -> np.ndarray:
    """N×M values whose absolute column means add up to the metric."""
    right = test.probs.argmax(1) == test.labels
    if metric == "accuracy":
        return right[:, None].astype(float)
    if metric == "nll":
        return -np.log(np.take_along_axis(test.probs, test.labels[:, None], 1).clip(1e-8))
    confidence = test.probs.max(1)
    return np.eye(_BINS)[np.searchsorted(np.arange(1, _BINS) / _BINS, confidence)] * (right - confidence)[:, None]


def _placements(runs: Sequence[Run], selection: str, weights: Mapping[str, float]) -> list[np.ndarray]:
    """Those of the ID set, which all OOD sets share, and then those of each OOD set."""
    known, unknown = [], []
    for name, weight in weights.items():
        scores = ([run.predictions(selection, role).score for role in (Role.TEST, Role.ood_test(name))] for run in runs)
        of_known, of_unknown = zip(*(stats.placements(*both) for both in scores), strict=True)
        known.append(weight * np.mean(of_known, 0))
        unknown.append(weight * np.mean(of_unknown, 0))
    return [np.sum(known, 0), *unknown]
