"""The fixed random choices of rows. They use `RandomState`, whose stream NumPy promises never to change."""

import numpy as np

VALIDATION_SHARE = 0.2


def train_and_validation(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending positions of an 80/20 division of each class."""
    random = np.random.RandomState(0)
    held_out = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        held_out[members[: round(len(members) * VALIDATION_SHARE)]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def share_of_classes(labels: np.ndarray, hashes: np.ndarray, share: float) -> np.ndarray:
    """A mask of that share of each class, in the order of the samples' hashes. No class is emptied."""
    drawn = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        drawn[members[np.argsort(hashes[members])[: min(round(len(members) * share), len(members) - 1)]]] = True
    return drawn


def share_of_groups(labels: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """A mask of whole groups with about that share of the samples. No class loses its largest group.

    A group counts towards its rarest class, so that each split gets its share of those.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))[labels]
    strata, free = np.full(len(sizes), rarity.max()), np.ones(len(sizes), bool)
    np.minimum.at(strata, group, rarity)
    for label in np.unique(labels):
        free[np.bincount(group[labels == label]).argmax()] = False
    # Classes with too few groups to give one are drawn together.
    strata[np.bincount(strata)[strata] < 3] = -1
    drawn = np.zeros(len(sizes), bool)
    for stratum in np.unique(strata):
        wanted = share * sizes[strata == stratum].sum()
        if len(candidates := np.flatnonzero((strata == stratum) & free)):
            drawn[candidates[: np.abs(sizes[candidates].cumsum() - wanted).argmin() + 1]] = True
    return drawn[group]


def cut(rows: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of `rows`, ascending. They are drawn, since files are often sorted by class."""
    return rows if len(rows) <= size else np.sort(np.random.RandomState(0).permutation(rows)[:size])


def cut_by_class(labels: np.ndarray, size: int) -> np.ndarray:
    """At most `size` ascending positions. The largest classes are cut first, so a rare one stays whole."""
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:size]])


def half(count: int, which: int) -> np.ndarray:
    """Ascending positions of the first (0) or the second (1) of two random halves."""
    return np.sort(np.random.RandomState(0).permutation(count)[which::2])
