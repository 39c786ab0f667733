"""The test samples that a report shows: those that fool each row most, and a random draw of the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench import curves
from bench.core.predictions import Predictions
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.results.rows import Row
from bench.store.arrays import load_predictions

# The page holds each row's answer to each sample, so more rows get fewer samples.
_MOST, _FEWEST, _MOST_ANSWERS = 2400, 300, 340_000
_MOST_OF_A_ROW = 50


@dataclass(frozen=True)
class Examples:
    places: dict[Role, np.ndarray]
    """In each test set, ascending."""
    depth: int
    """Of each set, at least this many of each row's worst are among them."""


def mistakes(test: Predictions) -> np.ndarray:
    """The places of the wrong answers, from the most confident."""
    wrong = np.flatnonzero(test.probs.argmax(1) != test.labels)
    return wrong[np.argsort(curves.one_minus_max(test.probs[wrong]), kind="stable")]


def examples(data: DataInfo, rows: Sequence[Row], selections: Sequence[Selection]) -> Examples:
    """A run stores their previews, and a later report must choose the same ones without the data."""
    having = ((row.having(each), each) for each in selections for row in rows)
    runs = [(row.shipped(selection), selection) for row, selection in having if row.stored]
    roles = [Role.TEST, *map(Role.ood_test, data.ood_sets)]
    counts = [data.sets[role].count for role in roles]
    most = int(np.clip(_MOST_ANSWERS // max(1, len(runs)), _FEWEST, _MOST))
    if sum(counts) <= most:
        return Examples({role: np.arange(count) for role, count in zip(roles, counts, strict=True)}, most)
    ranks = [np.full(count, np.inf) for count in counts]
    for role, rank in zip(roles, ranks, strict=True):
        for run, selection in runs:
            made = load_predictions(run.store, run.spec.evaluations[selection][role])
            worst = (np.argsort(made.score, kind="stable") if role.is_ood else mistakes(made))[:_MOST_OF_A_ROW]
            rank[worst] = np.minimum(rank[worst], np.arange(len(worst)))
    every = np.concatenate(ranks)
    depth = int(min(_MOST_OF_A_ROW, np.sort(every)[3 * most // 4]))
    # The rest are drawn from each set in turn.
    turns = np.concatenate([np.random.RandomState(0).permutation(count) for count in counts])
    chosen = np.zeros(len(every), bool)
    chosen[np.argsort(np.where(every < depth, -1, turns), kind="stable")[:most]] = True
    by_set = np.split(chosen, np.cumsum(counts)[:-1])
    return Examples(dict(zip(roles, map(np.flatnonzero, by_set), strict=True)), depth)
