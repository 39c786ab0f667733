"""Finds copies that differ too much to stand out one by one, as augmented samples do.

A clique is a set of samples that are each other's nearest neighbours, with a gap after them. Independent samples form
a few, so cliques count only where they hold much of the data and are many more than the classes.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from bench.data.own.neighbours import (
    NEIGHBOURS,
    THINNING,
    Links,
    components,
    dimension,
    drawn,
    neighbourhoods,
    row_keys,
)

_AGREEING, _GAP, _THINNED_GAP, _CHANCE, _UNCERTAIN = 0.75, 0.85, 0.75, 1e-3, 0.1
COMMON, _MOST, _ROUNDS = 0.2, 0.5, 3


def cliques(views: Sequence[Tensor], classes: int) -> list[Links]:
    """Links between copies. Close ones hide the gap after the farther ones, so each clique then stands as its mean."""
    links: list[Links] = []
    fewest, count = max(8, 2 * classes), len(views[0])
    parts = torch.from_numpy(np.unique(row_keys(views[0]), return_inverse=True)[1])
    for _ in range(_ROUNDS):
        sizes, known = parts.bincount(), len(links)
        member = torch.from_numpy(np.unique(parts, return_index=True)[1])
        for x in views:
            means = x.new_zeros(len(sizes), x.shape[1]).index_add_(0, parts, x).div_(sizes[:, None])
            links += [(member[one], member[other], True) for one, other, _ in _at_any_scale(means, fewest)]
        if len(links) == known:
            break
        links.append((torch.arange(count), member[parts], True))
        parts = torch.from_numpy(components(count, links)).long()
    return links


def _at_any_scale(x: Tensor, fewest: int) -> Iterator[Links]:
    """A clique of more samples than there are neighbours shows among fewer samples."""
    known, gap, share = drawn(len(x), len(x)), _GAP, COMMON
    while len(known) > max(NEIGHBOURS, 2 * fewest):
        ends, reach, is_sure = _among(x, known, gap)
        rows = is_sure.nonzero()[:, 0]
        if len(rows) >= share * len(known) and len(np.unique(components(len(x), _to(ends, rows))[rows])) > fewest:
            break
        known, gap, share = known[: len(known) // THINNING], _THINNED_GAP, _MOST
    else:
        return
    # An uncertain clique is taken unless it is much wider than the sure ones.
    reach *= is_sure | (reach <= 1.25 * reach[is_sure].quantile(0.9))
    yield from _to(ends, reach.nonzero()[:, 0])
    # Where most samples have copies, the others probably have some too, and as near.
    usual = float(reach.median())
    for rows, near, distances in neighbourhoods(x, (reach == 0).nonzero()[:, 0], known):
        is_near = distances[:, 0] <= (1.1 * reach[near[:, 0]]).clamp(min=usual)
        yield rows[is_near], near[is_near, 0], True


def _to(ends: Tensor, rows: Tensor) -> list[Links]:
    return [(rows, each, True) for each in ends[rows].T]


def _among(x: Tensor, known: Tensor, gap: float) -> tuple[Tensor, Tensor, Tensor]:
    """Of each sample's clique with the widest gap: the nearest and the farthest member; how far that is, or 0 where
    there is no clique; and whether chance cannot explain it."""
    codes = torch.randint(1 << 56, (len(x),), generator=torch.Generator().manual_seed(0))
    ends, (reach, widest) = torch.zeros(len(x), 2, dtype=torch.long), torch.zeros(2, len(x))
    is_sure = torch.zeros(len(x), dtype=torch.bool)
    for rows, near, distances in neighbourhoods(x, known, known):
        # Samples whose j nearest make up the same set get the same sum.
        sums = codes[rows, None] + codes[near[:, :-1]].cumsum(1)
        _, same, votes = sums.unique(return_inverse=True, return_counts=True)
        steps, others = distances.clamp(min=1e-20).log().diff(), torch.arange(1, near.shape[1])
        gaps = (torch.zeros(len(votes)).index_add_(0, same.flatten(), steps.flatten()) / votes)[same]
        gaps *= votes[same] >= _AGREEING * (others + 1)
        chances = (-gaps * others * dimension(distances)).exp()
        is_sure[rows] |= ((chances < _CHANCE) & (gaps > -math.log(gap))).any(1)
        gaps, last = (gaps * (chances < _UNCERTAIN)).max(1)
        (wider,) = (gaps > widest[rows]).nonzero(as_tuple=True)
        rows, last = rows[wider], last[wider]
        ends[rows] = torch.stack([near[wider, 0], near[wider, last]], 1)
        reach[rows], widest[rows] = distances[wider, last], gaps[wider]
    return ends, reach, is_sure
