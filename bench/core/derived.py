"""The contract of a derived (post-hoc) method: it reuses other rows' trained networks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol, TypeVar

from torch import Tensor

from bench.common.errors import BenchError
from bench.core.affine import NotAffine, affine_map, is_plain_linear
from bench.core.backbone import Backbone
from bench.core.families import Family
from bench.core.plugin import Parameterised
from bench.core.prediction import Prediction

T = TypeVar("T")


class SeveralNetworks(BenchError):
    """A method that reads one network was given an ensemble."""


class Predictor(Protocol):
    @property
    def nets(self) -> list[Backbone]: ...

    def predict(self, x: Tensor) -> Prediction: ...


class Samples(Protocol):
    """A set of samples on the job's device."""

    @property
    def labels(self) -> Tensor: ...

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of every sample, computed in batches with gradients off."""

    def stream(self, function: Callable[[Tensor], T]) -> Iterator[tuple[T, Tensor]]:
        """`function` of each batch with its labels, for statistics that must not hold the whole set."""

    def mixed_batches(self) -> Iterator[Tensor]:
        """The samples in a fixed random order and in batches of nearly equal size, as batch norm needs them."""


@dataclass(frozen=True)
class FitData:
    """All that fitting may see. `val_ood` is None unless the selection is `paper` and the pair has such a set."""

    train: Samples
    val: Samples
    val_ood: Samples | None
    outliers: Samples | None = None
    """For a derived method that names a source in `ood`."""


@dataclass(frozen=True)
class Basis:
    """A derived method's inputs: its fitted `parents`, and in `state` the tensors that `derive` returned."""

    parents: Sequence[Predictor]
    classes: int
    state: Mapping[str, Tensor] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    """Add a sentence to have it printed under this row's tables."""
    warnings: set[str] = field(default_factory=set)
    """A sentence that `derive` adds here is also printed in the terminal, at once."""

    @property
    def nets(self) -> list[Backbone]:
        """All the parents' networks, in eval mode and frozen. Parents that are derived from one row share its."""
        return [net for parent in self.parents for net in parent.nets]

    @property
    def net(self) -> Backbone:
        """The only network. A method that reads it cannot have an ensemble as its parent."""
        if len(nets := list(dict.fromkeys(self.nets))) != 1:
            raise SeveralNetworks(
                f"this method reads one network, but its parent has {len(nets)}. Set `of` to a trained row."
            )
        return nets[0]

    def head(self, features: Tensor) -> Tensor:
        """The class logits for features of `net`, without any extra outputs, and as a derived parent gives them."""
        head = self.net.head
        return getattr(self.parents[0], "head", head)(features)[:, : self.classes]

    @cached_property
    def linear(self) -> tuple[Tensor, Tensor]:
        """The K×D weight and the bias of `head`, in float64."""
        head = self.net.head
        if is_plain_linear(head) and not hasattr(self.parents[0], "head"):
            return head.weight.detach()[: self.classes].double(), head.bias.detach()[: self.classes].double()
        if found := affine_map(self.head, head.in_features, next(self.net.parameters()).device):
            return found
        raise NotAffine("this method reads the head's weights, but its parent has no linear head. Change `of`.")

    def logits(self, x: Tensor) -> Tensor:
        return self.head(self.net.features(x))

    def predictions(self, x: Tensor) -> list[Prediction]:
        """Each parent's own prediction."""
        return [parent.predict(x) for parent in self.parents]


class Derived(Parameterised):
    """A method computed from fitted parents, once for each selection. Annotated attributes are its parameters."""

    of: str = "ordinary"
    _required: ClassVar[Sequence[str]] = ("predict",)
    gives = "score"

    needs_maps = False
    """Whether it reads inner feature maps. It is refused on a network that has none."""
    reads_moments = False
    """Whether it calls `net.channel_moments`. They are then stored, from one pass for all such rows."""
    ood = "none"
    """The source of `FitData.outliers`: "av" (the pair's available samples), "syn" (procedural) or "none"."""
    reads_train = True
    """Whether `derive` reads `data.train`. If not, no features of the training set are computed for it."""
    searches_train = False
    """Whether it compares each sample with all training samples. Its jobs are then the longest, and start first."""
    needs_unseen_val = False
    """Whether `data.val` must have chosen nothing, not even an epoch. Its parents then get only the other half."""

    def parents(self) -> Sequence[str]:
        """The rows to reuse. A name's first use is that row's network; each repeat is another, with a new seed."""
        return [self.of]

    def derive(self, basis: Basis, data: FitData) -> Mapping[str, Tensor]:
        """Tensors to store, which `predict` finds in `basis.state`."""
        return {}

    def head(self, basis: Basis, features: Tensor) -> Tensor:
        """The logits that rows derived from this one see. Override it if `predict` changes the probabilities."""
        return basis.head(features)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        """Called with gradients off."""
        raise NotImplementedError


class Detector(Derived):
    """Keeps the probabilities of its parent's only network, and ranks the samples by a score of its own."""

    _required = ("score",)
    family = Family.FEATURE_DETECTORS

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        """One value for each sample. Higher means more likely OOD."""
        raise NotImplementedError

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features = basis.net.features(x)
        logits = basis.head(features)
        return Prediction.from_logits(logits).with_score(self.score(basis, features, logits))
