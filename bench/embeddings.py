"""Statistics of features, for derived methods. Each reads batches as `Samples.stream` gives them, in flat memory."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

__all__ = [
    "Moments",
    "axes",
    "class_means",
    "distances",
    "gaussians",
    "log_density",
    "logit_offset",
    "minor_axes",
    "mixture",
    "moments",
    "nearest",
    "neighbours",
    "origin",
    "thinned",
    "whitening",
]

_Stream = Iterable[tuple[Tensor, Tensor]]
"""N×D features with their N labels."""

# With fewer samples for each feature, the smallest variances are underestimated many times over.
_SAMPLES_PER_FEATURE = 5
_MOST_VALUES = 1 << 25
# A batch's products with more rows would be a block that the allocator fetches from the system each time.
_BANK_ROWS, _GROUP = 30_000, 8


@dataclass(frozen=True)
class Moments:
    """In float64: each class's count and mean, and the covariance `within` the classes."""

    counts: Tensor
    means: Tensor
    within: Tensor

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> Tensor:
        return self.counts @ self.means / self.count

    def about(self, origin: Tensor | float) -> Tensor:
        """The mean of (f − origin)(f − origin)ᵀ. About `mean`, that is the covariance of all samples."""
        offsets = self.means - origin
        return self.within + (offsets.T * self.counts) @ offsets / self.count

    def part(self, start: int, stop: int) -> "Moments":
        return Moments(self.counts, self.means[:, start:stop], self.within[start:stop, start:stop])


def class_means(batches: _Stream, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's count and mean, in float64. A class without samples has the mean 0."""
    counts = sums = torch.empty(0)
    for features, labels in batches:
        # Only a batch tells the width and the device.
        if not len(counts):
            counts = features.new_zeros(classes, dtype=torch.float64)
            sums = counts.new_zeros(classes, features.shape[1])
        counts += labels.bincount(minlength=classes)
        sums.index_add_(0, labels, features.double())
    return counts, sums / counts.clamp(min=1)[:, None]


def moments(batches: _Stream, classes: int) -> Moments:
    products: list[Tensor] = []

    def seen() -> _Stream:
        for features, labels in batches:
            values = features.double()
            if not products:
                products.append(values.new_zeros(values.shape[1], values.shape[1]))
            products[0].addmm_(values.T, values)
            yield values, labels

    counts, means = class_means(seen(), classes)
    return Moments(counts, means, (products[0] - (means.T * counts) @ means) / counts.sum())


def whitening(covariance: Tensor, freedom: int, ridge: float) -> Tensor:
    """W, such that ‖fW‖² is the squared Mahalanobis length. `ridge` times the mean variance is added to each variance.

    `freedom` is the number of samples less the means that were fitted. Where it is small beside the number of features,
    the covariance is shrunk towards a sphere (Chen et al., 2010). A `ridge` of 0 gives the pseudo-inverse, which
    ignores the directions without variance.
    """
    variances, directions = torch.linalg.eigh(covariance)
    variances, width = variances.clamp(min=0), len(variances)
    mean = variances.mean().clamp(min=1e-12)
    if freedom < _SAMPLES_PER_FEATURE * width:
        square = variances.square().mean()
        share = (square / width + mean**2) * width / ((freedom + 1) * (square - mean**2)).clamp(min=1e-300)
        share = share.clamp(max=1)
        variances = (1 - share) * variances + share * mean
    if not ridge:
        variances = variances.where(variances > width * torch.finfo(variances.dtype).eps * variances[-1], math.inf)
    return directions / (variances + ridge * mean).sqrt()


def gaussians(found: Moments, ridge: float) -> dict[str, Tensor]:
    """One Gaussian for each class that has samples, with a shared covariance, as `distances` takes them."""
    means = found.means[found.counts > 0]
    matrix = whitening(found.within, found.count - len(means), ridge)
    return {"whitening": matrix, "means": means @ matrix}


def distances(features: Tensor, fitted: Mapping[str, Tensor], prefix: str = "") -> Tensor:
    """The squared Mahalanobis distance to the nearest class."""
    whitened = features.double() @ fitted[f"{prefix}whitening"]
    return torch.cdist(whitened, fitted[f"{prefix}means"]).amin(1) ** 2


def mixture(batches: Callable[[], _Stream], classes: int, ridge: float, notes: set[str]) -> dict[str, Tensor]:
    """One Gaussian for each class that has samples, with its own covariance, as `log_density` takes them."""
    counts, means = class_means(batches(), classes)
    places, counts, means = (counts > 0).cumsum(0) - 1, counts[counts > 0], means[counts > 0]
    classes, width = means.shape
    full = classes * width**2 <= _MOST_VALUES
    scatter = means.new_zeros((classes, width, width) if full else means.shape)
    for features, labels in ((features, places[labels]) for features, labels in batches()):
        offsets = features - means[labels]
        for k in labels.unique().tolist():
            members = offsets[labels == k]
            scatter[k] += members.T @ members if full else members.square().sum(0)
    # Each class gets one sample's worth of the shared spread, or a class of one sample would be a point.
    shared = scatter.sum(0) / counts.sum()
    spreads = [(own + shared) / (count + 1) for own, count in zip(scatter, counts, strict=True)]
    if full:
        matrices = torch.stack([whitening(each, int(n) - 1, ridge) for each, n in zip(spreads, counts, strict=True)])
    else:
        notes.add("The covariances are diagonal, for their size.")
        matrices = (torch.stack(spreads) + ridge * shared.mean().clamp(min=1e-12)).rsqrt()
    log_scales = (matrices.norm(dim=1) if full else matrices).log().sum(1)
    log_weights = (counts / counts.sum()).log() + log_scales - width * math.log(2 * math.pi) / 2
    return {"means": means, "whitening": matrices, "log_weights": log_weights}


def log_density(features: Tensor, fitted: Mapping[str, Tensor]) -> Tensor:
    """ln Σ π_k N(f; μ_k, Σ_k)."""
    f, means, matrices = features.double(), fitted["means"], fitted["whitening"]
    if matrices.ndim == 3:
        squares = ((f - means[:, None]) @ matrices).square().sum(2).T
    else:
        precision = matrices.square()
        squares = f.square() @ precision.T - 2 * f @ (means * precision).T + (means.square() * precision).sum(1)
    return (fitted["log_weights"] - squares / 2).logsumexp(1)


def axes(covariance: Tensor, principal: int) -> tuple[Tensor, Tensor]:
    """The `principal` main axes and the remaining ones, as columns.

    If the samples span no more than that, half of their span is principal, so that a residual is left.
    """
    variances, directions = torch.linalg.eigh(covariance)
    rank = int((variances > 1e-10 * variances[-1]).sum())
    minor = len(variances) - (principal if principal < rank else rank // 2)
    return directions[:, minor:], directions[:, :minor]


def origin(weight: Tensor, bias: Tensor) -> Tensor:
    """−W⁺b, the features at which a linear head's logits vanish."""
    # A head's rows often sum to zero, and the inverse must not amplify their rounding.
    return -torch.linalg.pinv(weight, rtol=1e-6) @ bias


def minor_axes(covariance: Tensor, principal: float | None, samples: int, notes: set[str]) -> Tensor:
    """The axes outside the principal subspace. `principal` is its dimension or, below 1, its share of the features.

    None gives the rule of ViM's authors: 1,000 from 2,048 features on, 512 from 768 on, and otherwise half. We hold
    that to a fifth of the `samples`. More axes would fit their noise, and leave them smaller residuals than new images.
    """
    width = len(covariance)
    usual = min(1000 if width >= 2048 else 512 if width >= 768 else width // 2, samples // _SAMPLES_PER_FEATURE)
    asked = usual if principal is None else round(principal * width) if principal < 1 else principal
    major, minor = axes(covariance, round(asked))
    if principal is not None and major.shape[1] != asked:
        notes.add(f"Its principal subspace has {major.shape[1]} of the {width} dimensions, not {asked:g}.")
    return minor


def logit_offset(largest: Tensor, mean: Tensor) -> Tensor:
    """What to add to the logits before using their size as a factor, given their typical largest and mean value.

    It is 0 for the usual network, whose mean logit is near 0. A softmax leaves that level free, and a low one would
    turn a score upside down.
    """
    return torch.where(largest < (largest - mean) / 2, -mean, 0)


def nearest(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest inner products of each query with the rows of `bank`, in falling order, and those rows' numbers."""
    values, rows = [], []
    for start in range(0, len(bank), _BANK_ROWS):
        found = _top(_products(queries, bank[start : start + _BANK_ROWS]), k)
        values.append(found[0])
        rows.append(found[1] + start)
    best = torch.cat(values, 1).topk(min(k, len(bank)))
    return best.values, torch.cat(rows, 1).gather(1, best.indices)


def neighbours(k: int, samples: int, classes: int, notes: set[str]) -> int:
    """`k`, held to an eighth of a small class, with a note: a neighbour from another class says nothing."""
    size = samples // classes
    most = max(1, size // 8) if size < 200 else size
    if k > most:
        notes.add(f"k is {most}, not {k}, since a class has about {size:,} training samples.")
    return min(k, most)


def thinned(batches: _Stream, count: int, notes: set[str]) -> Tensor:
    """The features of all `count` samples, or of every n-th where they would not fit in memory, with a note."""
    kept, seen, step = torch.empty(0), 0, 1
    for features, _ in batches:
        if not seen:
            step = math.ceil(count * features.shape[1] / _MOST_VALUES)
            kept = features.new_empty(math.ceil(count / step), features.shape[1])
        start, taken = math.ceil(seen / step), features[-seen % step :: step]
        kept[start : start + len(taken)] = taken
        seen += len(features)
    if step > 1:
        notes.add(f"Its quantiles are from one sample in {step}.")
    return kept[: math.ceil(seen / step)]


def _products(queries: Tensor, rows: Tensor) -> Tensor:
    """On an AMD CPU, oneDNN is over twice as fast at this as the MKL that `@` calls."""
    is_plain = not (torch.compiler.is_exporting() or queries.requires_grad or rows.requires_grad)
    is_large = is_plain and min(len(queries), len(rows)) >= 64 and queries.dtype == rows.dtype == torch.float32
    if is_large and queries.is_cpu and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call,unused-ignore]
        return torch.ops.mkldnn._linear_pointwise(queries.contiguous(), rows.contiguous(), None, "none", [], "")
    return queries @ rows.T


def _top(products: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times faster: the k largest values lie in the k groups with the largest maxima."""
    width = products.shape[1]
    groups = width // _GROUP
    if groups < 2 * k:
        return products.topk(min(k, width), sorted=False)
    best = _top(products[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amax(1), k)[1]
    members = (best[:, None] + groups * torch.arange(_GROUP, device=best.device)[:, None]).flatten(1)
    rest = torch.arange(groups * _GROUP, width, device=best.device).expand(members.shape[0], -1)
    columns = torch.cat([members, rest], 1)
    found = products.gather(1, columns).topk(k, sorted=False)
    return found.values, columns.gather(1, found.indices)
