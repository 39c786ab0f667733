"""Chooses the units of a table's `Encoding` from the training rows.

Trees beat plain networks on tables since they can cut a number anywhere. So each number also gets a step at every cut
that a tree on that column alone finds worth making, and a few ramps between its quantiles.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bench.data import splits
from bench.data.encoding import MISSING, Encoding
from bench.data.kinds.vectors import VectorKind
from bench.data.kinds.vectors.fields import spans

_MOST_LEVELS, _QUANTILES, _MOST_STEPS, _SMALLEST_LEAF = 255, 8, 64, 8
# The categories share this many units, and so do the numbers.
_UNITS = 1024
_ROWS = 200_000


def fit_encoding(kind: VectorKind, values: np.ndarray, labels: np.ndarray) -> Encoding | None:
    """None where every column passes as it is."""
    categories = [span.start for each, span in spans(kind.fields) if each.type == "category"]
    passed = sorted(set(range(len(kind.columns))) - set(categories))
    # A given model is judged as it is, and needs no help in classifying.
    numbers = [] if kind.logits else sorted(set(passed) - set(kind.embedded))
    numbers = numbers if len(numbers) * _QUANTILES <= _UNITS else []
    if not (categories or numbers or kind.gaps):
        return None
    rows = splits.cut_by_class(labels, _ROWS) if len(labels) > _ROWS else slice(None)
    values, labels = kind.standardise(values[rows]), labels[rows]
    most = max(_QUANTILES, min(_MOST_LEVELS, _UNITS // max(1, len(categories))))
    wanted = [(at, code) for at in categories for code in _commonest(values[:, at], most)]
    wanted += [(at, MISSING) for at in kind.gaps]
    levels = [(at, value, float(np.mean(values[:, at] == value))) for at, value in wanted]
    ramps = []
    for at in numbers:
        is_filled, steps = values[:, at] != MISSING, min(_MOST_STEPS, _UNITS // len(numbers) - _QUANTILES)
        for start, end in dict.fromkeys(_ramps(values[is_filled, at], labels[is_filled], steps)):
            unit = ((np.where(is_filled, values[:, at], 0) - start) / (end - start)).clip(0, 1)
            ramps.append((at, start, end, float(unit.mean())))
    return Encoding(levels, ramps, passed) if levels or ramps or categories else None


def _commonest(codes: np.ndarray, most: int) -> list[float]:
    """The rarer categories have no unit, and so are alike to the model."""
    distinct, counts = np.unique(codes[codes >= 0], return_counts=True)
    return sorted(distinct[np.argsort(-counts, kind="stable")[:most]].tolist())


def _ramps(column: np.ndarray, labels: np.ndarray, most_steps: int) -> Iterator[tuple[float, float]]:
    from sklearn.tree import DecisionTreeClassifier

    distinct, ranks = np.unique(column, return_inverse=True)
    if len(distinct) <= 2:
        return
    knots = np.unique(np.quantile(column, np.linspace(0, 1, _QUANTILES + 1), method="nearest")).tolist()
    yield from pairwise(knots)
    if most_steps:
        # In bits. The best of many cuts gains a few by chance, and more with more classes.
        least_gain = 4 + 2 * len(np.unique(labels))
        tree = (
            DecisionTreeClassifier(
                criterion="entropy",
                max_leaf_nodes=most_steps + 1,
                min_samples_leaf=_SMALLEST_LEAF,
                min_impurity_decrease=least_gain / len(column),
                random_state=0,
            )
            .fit(ranks[:, None], labels)
            .tree_
        )
        for cut in np.sort(tree.threshold[tree.feature >= 0]).astype(int).tolist():
            yield float(distinct[cut]), float(distinct[cut + 1])
