"""Finds near-copies: samples that lie far closer to each other than chance explains. It is given no label.

A sample's j nearest neighbours are its copies if the j-th passes three tests.

1. A gap follows it: it is much nearer than a neighbour a few places on, and than a typical other sample. That leaves
   out tight classes.
2. The data's dimension does not explain the gap. In m dimensions, a ball of a tenth of the radius holds 10⁻ᵐ as many.
3. Nor do common values. Rows of categories often agree, and the farther neighbour then agrees almost as well.

More copies than there are neighbours hide their gap, so the search is repeated among ever fewer samples.

A few independent samples always pass. Unless more do than chance explains, only the certain clusters count.

Looser copies pass none of this one by one. Where they are common, they are found as `cliques`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from bench.data.own.cliques import COMMON, cliques
from bench.data.own.neighbours import THINNING, Links, at_once, components, dimension, drawn, neighbourhoods, row_keys

# Raise this when the search would find other samples.
REVISION = 4
_GAP, _WIDE_GAP, _TYPICAL_GAP, _CHANCE = 0.5, 0.2, 0.4, 0.002
_BEYOND, _SIDE, _SAMPLED = 6, 8, 2048
_LOOKALIKES, _SURE_CHANCE, _FEWEST_MEASURED, _FEWEST_COLUMNS = 0.03, 1e-5, 10, 6


def among_images(parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
    """A number for each N×H×W×3 image, which it shares with its copies. Equal images are never chance."""
    views = [_views(torch.tensor(each).permute(0, 3, 1, 2) / 255) for each in parts]
    thumbnails, spectra = map(torch.cat, zip(*views, strict=True))
    _, first, same = np.unique(row_keys(thumbnails.flatten(1)), return_index=True, return_inverse=True)
    equal = torch.arange(len(same)), torch.from_numpy(first[same]), True
    # Turning each so that its brighter side is on the right finds mirror images, but may part copies with even sides.
    leans = (thumbnails * torch.linspace(-1, 1, _SIDE)).sum((1, 2, 3), keepdim=True)
    plain, turned = _patterns(thumbnails), _patterns(thumbnails.where(leans >= 0, thumbnails.flip(3)))
    spectra = (spectra - spectra.mean(0)) / spectra.std(0, correction=0).clamp(min=1e-3)
    links = [equal, *_links(plain, classes), *_links(turned, classes)]
    return _clusters(len(same), [*links, *cliques([plain, turned, spectra], classes)])


def among_vectors(parts: Iterable[np.ndarray], classes: int, *, has_codes: bool = False) -> np.ndarray:
    """A number for each row, which it shares with its copies. With categories' codes, only scaled columns compare."""
    values = torch.from_numpy(np.concatenate(list(parts)))
    usual = values[drawn(len(values), _SAMPLED)].nanmedian(0).values.nan_to_num_()
    torch.where(values.isnan(), usual, values, out=values).clamp_(-1e15, 1e15)
    # Confident probabilities crowd into the corners, and differ only in their logarithms.
    if values.min() >= 0 and (values.sum(1) - 1).abs().max() < 0.01:
        values.clamp_(min=max(float(values[values > 0].min()) / 2, torch.finfo(values.dtype).tiny)).log_()
    values -= values[drawn(len(values), _SAMPLED)].median(0).values
    steps = values[drawn(len(values), 1 << 16)].sort(0).values.diff(dim=0)
    steps = steps.where(steps > 0, math.inf).amin(0).nan_to_num(posinf=0)
    spread = (torch.linalg.vector_norm(values, dim=0) / math.sqrt(len(values))).maximum(steps)
    if not len(scales := spread[spread > 0]):
        return np.arange(len(values))
    # Standardising blows up the noise on a column that is nearly constant, so unequal columns are seen both ways.
    links = list(_links(values, classes)) if scales.max() > 4 * scales.min() and not has_codes else []
    links += _links(values.div_(spread.where(spread > 0, 1)), classes)
    links += _repeats_but_for_unique_columns(values)
    # Categories make cliques of their own.
    ordered = values[drawn(len(values), _SAMPLED)].sort(0).values
    quantiles = ordered[torch.linspace(0, len(ordered) - 1, 2 * _FEWEST_MEASURED).long()]
    if (is_measured := (quantiles.diff(dim=0) > 0).sum(0) >= _FEWEST_MEASURED).sum() >= _FEWEST_COLUMNS:
        values = values if is_measured.all() else values[:, is_measured]
        links += cliques([values], classes)
    return _clusters(len(values), links)


def _clusters(count: int, links: Sequence[Links]) -> np.ndarray:
    clusters = components(count, links)
    if np.mean(np.bincount(clusters)[clusters] > 1) > _LOOKALIKES:
        return clusters
    is_kept = np.zeros(count, bool)
    for one, other, is_sure in links:
        is_kept[clusters[one[(one != other) & is_sure].numpy()]] = True
    return np.unique(np.where(is_kept[clusters], clusters, count + np.arange(count)), return_inverse=True)[1]


def _views(images: Tensor) -> tuple[Tensor, Tensor]:
    """Thumbnails, and the amplitudes of the low frequencies, which neither a shift nor a mirror changes."""
    grey = adaptive_avg_pool2d(images.mean(1), 2 * _SIDE)
    waves = torch.fft.rfft2(grey - grey.mean((1, 2), keepdim=True), s=(3 * _SIDE, 3 * _SIDE)).abs()
    waves = (waves + waves.flip(1).roll(1, 1))[:, : _SIDE + 1, : _SIDE + 1].flatten(1)[:, 1:]
    return adaptive_avg_pool2d(images, _SIDE), normalize(waves.sqrt(), eps=0.05)


def _patterns(thumbnails: Tensor) -> Tensor:
    """They all but ignore brightness and contrast."""
    colour = thumbnails.mean((2, 3), keepdim=True)
    return torch.cat([normalize((thumbnails - colour).flatten(1), eps=0.05), 0.3 * colour.flatten(1)], 1)


def _links(x: Tensor, classes: int) -> Iterator[Links]:
    _, first, same = np.unique(row_keys(x), return_index=True, return_inverse=True)
    if len(first) < 3:
        return
    search, original = _Search(x, classes), torch.from_numpy(first[same])
    known = torch.from_numpy(first)[drawn(len(first), len(first))]
    is_repeated, is_copied, is_crowded = torch.zeros(3, len(x), dtype=torch.bool)
    is_repeated[first] = torch.from_numpy(np.bincount(same) > 1)
    nearest, nearest_at = torch.arange(len(x)), torch.full((len(x),), math.inf)
    for rows, near, distances in neighbourhoods(x, known, known):
        yield from search.links(rows, near, distances, thinning=1)
        nearer = distances[:, 0] < nearest_at[rows]
        nearest[rows[nearer]], nearest_at[rows[nearer]] = near[nearer, 0], distances[nearer, 0]
        is_crowded[rows] |= distances[:, -_BEYOND:][:, 0] < _TYPICAL_GAP * search.usual
        # Equal rows are 0 apart, so only the columns can explain them.
        rows, near = rows[is_repeated[rows]], near[is_repeated[rows], :_BEYOND]
        is_copied[rows] = search.columns.chances(x[rows], x[rows], x[near])[0] < _CHANCE
    if is_repeated.any():
        is_copied[first] |= is_repeated[first] & _have_rare_values(x[first], search.columns.used)
    while is_crowded.any() and len(known := known[: len(known) // THINNING]) > _BEYOND:
        for each in neighbourhoods(x, is_crowded.nonzero()[:, 0], known):
            yield from search.links(*each, thinning=len(first) / len(known))
    # A sample at the edge of a cluster may have failed a test that its neighbour passed.
    for _ in range(3):
        (rows,) = (nearest_at <= 1.5 * search.reach[nearest]).nonzero(as_tuple=True)
        search.reach[rows] = search.reach[rows].maximum(search.reach[nearest[rows]])
        yield rows, nearest[rows], False
    (rows,) = (is_copied | (search.reach > 0))[original].nonzero(as_tuple=True)
    yield rows, original[rows], is_copied[original[rows]]


class _Search:
    def __init__(self, x: Tensor, classes: int) -> None:
        self.x, self.columns, self.others = x, _Columns(x), x[drawn(len(x), 512)]
        # Less of the data than a class has.
        self.rank = math.ceil(len(self.others) / max(8, 1.5 * classes)) + 1
        self.usual = float(self._typical(self.others).median())
        self.reach = torch.zeros(len(x))
        """How far each sample's copies lie."""
        self.finest_dimension = math.inf

    def links(self, rows: Tensor, near: Tensor, distances: Tensor, thinning: float) -> Iterator[Links]:
        """From `rows` to their copies in `near`, which are neighbours among one in `thinning` samples."""
        if near.shape[1] < 2:
            return
        # Seen from afar, a curve seems to fill more dimensions.
        own = dimension(distances)
        self.finest_dimension = own if thinning == 1 else self.finest_dimension
        for part in torch.arange(len(rows)).split(at_once(self.x)):
            yield from self._links(rows[part], near[part], distances[part], thinning, min(own, self.finest_dimension))

    def _links(
        self, rows: Tensor, near: Tensor, distances: Tensor, thinning: float, dimensions: float
    ) -> Iterator[Links]:
        x, beyond = self.x, min(_BEYOND, near.shape[1] - 1)
        ratio, places = distances[:, :-beyond] / distances[:, beyond:], torch.arange(near.shape[1] - beyond)
        chance = beyond * ratio**dimensions
        chance = chance ** torch.where(ratio < _WIDE_GAP, places + 1, 1)
        passes = (ratio < _GAP) & (chance < _CHANCE)
        # Among few samples, one that is near is only luck.
        passes[:, 0] &= thinning == 1
        (found,) = passes.any(1).nonzero(as_tuple=True)
        typical = self._typical(x[rows[found]]).clamp(max=self.usual)
        passes = passes[found] & (distances[found, :-beyond] < _TYPICAL_GAP * typical[:, None])
        found, passes = found[passes.any(1)], passes[passes.any(1)]
        # The last gap takes in the most copies, and the widest is the surest.
        last, widest = torch.where(passes, places, -1).amax(1), torch.where(passes, ratio[found], 1).argmin(1)
        found, last = torch.cat([found, found[widest != last]]), torch.cat([last, widest[widest != last]])
        own, neighbours = x[rows[found]], x[near[found].gather(1, last[:, None] + torch.arange(beyond + 1))]
        nearby, overall = self.columns.chances(own, neighbours[:, 0], neighbours[:, 1:])
        # Categories agree exactly. Where the columns agree only nearly, less evidence will do.
        are_measured = (own != neighbours[:, 0])[:, self.columns.used].float() @ self.columns.shares > 0.7
        are_unlikely = (ratio[found, last] < _WIDE_GAP) & (overall < 0.1 * thinning * (last + 1))
        is_sure = (ratio[found, last] < _WIDE_GAP) & (chance[found, last].maximum(nearby) < _SURE_CHANCE)
        found, last, is_sure = (
            each[(nearby < _CHANCE) | (are_measured & are_unlikely)] for each in (found, last, is_sure)
        )
        self.reach.scatter_reduce_(0, rows[found], distances[found, last], "amax")
        # The nearest and the farthest keep a cluster in one piece, with far fewer links than all would be.
        yield from ((rows[found], near[found, place], is_sure) for place in (0, last))

    def _typical(self, x: Tensor) -> Tensor:
        """How far each lies from others of its own kind."""
        return torch.cdist(x, self.others).kthvalue(self.rank).values


class _Columns:
    """How the values of each column are spread. Columns that rise and fall together count once."""

    def __init__(self, x: Tensor) -> None:
        sample, self.count = x[drawn(len(x), _SAMPLED)].T.contiguous(), len(x)
        ordered = sample.sort().values
        lower, upper = (torch.searchsorted(ordered, sample, right=each) for each in (False, True))
        ranks = lower + upper - sample.shape[1]
        ranks *= ranks.gather(1, (ranks != 0).byte().argmax(1, keepdim=True)).sign()
        self.used = torch.from_numpy(np.unique(row_keys(ranks), return_index=True)[1])
        self.ordered = ordered[self.used]
        self.shares = normalize(self.ordered.double().var(1), p=1, dim=0).float()
        """Of the distances."""

    def chances(self, x: Tensor, inner: Tensor, outer: Tensor) -> tuple[Tensor, Tensor]:
        """How many samples independent columns would put as near to `x` as `inner` is: judged by the N×k×D next
        neighbours `outer`, and by the whole data."""
        x, inner, outer = (each[..., self.used].movedim(-1, 0) for each in (x, inner, outer))
        near = (inner - x).abs()
        near = near.maximum(1.5 * near.square().mean(0).sqrt())
        within = self._within(x, near).sum(0)
        wider = torch.stack([self._within(x, (each - x).abs().maximum(near)).sum(0) for each in outer.unbind(2)])
        return (within - wider).exp().sum(0), self.count * within.exp()

    def _within(self, x: Tensor, reach: Tensor) -> Tensor:
        reach = reach * (1 + 1e-4) + 1e-6 * x.abs()
        low = torch.searchsorted(self.ordered, (x - reach).contiguous())
        high = torch.searchsorted(self.ordered, (x + reach).contiguous(), right=True)
        return ((high - low + 1) / (self.ordered.shape[1] + 1)).log()


def _repeats_but_for_unique_columns(x: Tensor) -> list[Links]:
    """Rows that are repeated, each time with another amount or time. They count only if they are common."""
    repeats = torch.tensor([len(column.unique()) < 0.6 * len(x) for column in x.T])
    if repeats.all() or repeats.sum() < 2:
        return []
    _, first, same = np.unique(row_keys(x := x[:, repeats]), return_index=True, return_inverse=True)
    is_copied = _have_rare_values(x[first], _Columns(x).used) & torch.from_numpy(np.bincount(same) > 1)
    (rows,) = is_copied[same].nonzero(as_tuple=True)
    return [(rows, torch.from_numpy(first[same])[rows], True)] if len(rows) >= COMMON * len(x) else []


def _have_rare_values(distinct: Tensor, columns: Tensor) -> Tensor:
    """Whether two of a row's measurements are so rare that no other row should have both by chance."""
    rarest = torch.ones(len(distinct), 2)
    for column in columns:
        _, value, counts = distinct[:, column].unique(return_inverse=True, return_counts=True)
        if len(counts) >= _FEWEST_MEASURED:
            rarest = torch.cat([rarest, counts[value, None] / len(distinct)], 1).sort().values[:, :2]
    return rarest.prod(1) * len(distinct) < 0.05
