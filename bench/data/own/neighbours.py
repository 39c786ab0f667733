"""Each sample's nearest others, in time that grows with the samples and not with their pairs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from bench import embeddings

NEIGHBOURS, THINNING = 32, 4
_PAIRS, _SMALLEST_BLOCK, _VALUES_AT_ONCE = 1 << 26, 512, 1 << 22
Links = tuple[Tensor, Tensor, Tensor | bool]
"""The two ends of each, and whether it is certain."""


def neighbourhoods(x: Tensor, rows: Tensor, known: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Some of `rows` at a time, with their nearest others among `known` and the distances, from the nearest.

    Where all pairs would be too many, they are sought within blocks of similar samples, which are cut twice over.
    """
    size, random = max(_SMALLEST_BLOCK, _PAIRS // len(x)), torch.Generator().manual_seed(0)
    for _ in range(2 if len(rows) == len(known) > size else 1):
        for asked, among in _blocks(x, rows, known, size, random):
            if len(asked):
                near, distances = map(torch.cat, zip(*_nearest(x, asked, among), strict=True))
                yield asked, near, distances


def at_once(x: Tensor) -> int:
    """For how many samples the neighbours' values may be held together."""
    return max(16, _VALUES_AT_ONCE // (NEIGHBOURS * x.shape[1]))


def dimension(distances: Tensor) -> float:
    """The data's own, from the rate at which j · ln(d_j+1 / d_j) is exponential."""
    steps = distances.log().diff() * torch.arange(1, distances.shape[1])
    return math.log(2) / float(steps.nanmedian().clamp(min=1e-3))


def components(count: int, links: Iterable[Sequence[Any]]) -> np.ndarray:
    """A number for each of `count` nodes, which it shares with all that a chain of links reaches."""
    ends = np.concatenate([np.zeros((2, 0), int), *(np.stack(each[:2]) for each in links)], 1)
    links = scipy.sparse.coo_array((np.ones(ends.shape[1], bool), ends), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def drawn(count: int, most: int) -> Tensor:
    return torch.from_numpy(np.random.RandomState(0).permutation(count)[:most])


def row_keys(x: Tensor) -> np.ndarray:
    """Equal where the rows are."""
    values = np.ascontiguousarray(x.numpy())
    return values.view(f"V{values[0].nbytes}")[:, 0]


def _nearest(x: Tensor, asked: Tensor, among: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    centre, count = x[among].mean(0), min(NEIGHBOURS + 1, len(among))
    # The nearest has the largest s·t − ‖t‖²/2.
    bank = torch.cat([(bank := x[among] - centre), -bank.square().sum(1, keepdim=True) / 2], 1)
    for part in asked.split(at_once(x)):
        queries = torch.cat([x[part] - centre, torch.ones(len(part), 1)], 1)
        near = among[embeddings.nearest(queries, bank, count)[1]]
        distances = torch.linalg.vector_norm(x[near] - x[part, None], dim=2)
        distances, order = distances.masked_fill(near == part[:, None], math.inf).sort()
        yield near.gather(1, order)[:, :-1], distances[:, :-1]


def _blocks(
    x: Tensor, rows: Tensor, known: Tensor, size: int, random: torch.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    if len(known) <= size:
        yield rows, known
        return
    one, other = x[known[torch.randperm(len(known), generator=random)[:2]]]
    ours, theirs = (torch.cat([x[part] @ (one - other) for part in each.split(1 << 16)]) for each in (rows, known))
    heights, order = theirs.sort()
    low = ours < heights[len(known) // 2]
    for asked, among in zip((rows[low], rows[~low]), order.tensor_split([len(known) // 2]), strict=True):
        yield from _blocks(x, asked, known[among], size, random)
