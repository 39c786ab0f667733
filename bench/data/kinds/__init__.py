"""The kinds of input. Each module or folder beside this file holds one, and is all that the engine knows of it."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bench.common.stored import from_json
from bench.data.encoding import Encoding
from bench.data.own.listing import OwnData, Reader
from bench.data.own.roles import ColumnRoles
from bench.data.resizing import Resize
from bench.data.sets import SampleArray, SetCache, Shape

if TYPE_CHECKING:
    import torch
    from torch import Tensor

Warn = Callable[[str], None]
_VALUES_AT_ONCE = 1 << 18


class Sample(NamedTuple):
    name: str | None
    """Where it came from."""
    values: np.ndarray
    """As a set stores them."""
    cells: Mapping[str, str] = {}
    """Those of `id`, `label`, `group` and `text` that its table has, and any `reason` for it to be unknown."""


@dataclass(frozen=True)
class InputKind:
    """What the samples are. A kind's fields are the preprocessing that run folders and exports store as JSON.

    This base is a kind too: plain numbers, such as a frozen network's features. A set stores them as N×1×1×D float32.
    """

    name: ClassVar[str] = "numbers"
    option: ClassVar[str] = ""
    metavar: ClassVar[str] = "FILE"
    help: ClassVar[str] = ""
    """These three make its option of `run`. They must be literals, since `--help` imports no kind."""
    other_options: ClassVar[Sequence[str]] = ()
    """Which of `labels`, `test`, `image_size`, `weights` and `corruptions` go with it."""
    grid: ClassVar[str] = "own"
    """The one that runs unless another is named."""
    default_encoder: ClassVar[str] = ""
    """If it has one, its reader embeds the samples, and a pretrained `--backbone` names the encoder."""
    placeholder: ClassVar[str] = "FILE"
    """What stands for the new samples in an example of `bench predict`."""
    noun: ClassVar[str] = "sample"
    has_pixels: ClassVar[bool] = False
    """Whether flips, crops, the GAN and the methods that need pixels apply."""
    equal_samples_are_copies: ClassVar[bool] = False
    """If not, independent samples can be equal, as rows of categories are."""
    backbones: ClassVar[Sequence[str]] = ("skip-mlp", "mlp", "linear")
    """Those that take it, with the default first. If it is empty, all do."""
    needs_model: ClassVar[bool] = False
    """Whether only a model that was given in memory can read it, so that its export needs that model again."""
    largest_value: ClassVar[float] = 1e6
    """An export calls a sample unknown if it has a larger value, which could overflow inside a network."""
    largest_batch: ClassVar[int] = 1024
    fewest_epochs: ClassVar[int] = 10
    most_to_derive: ClassVar[int | None] = 50_000
    """The most training samples that a derived row reads, since k-NN's time and its export grow with them."""
    about_outliers: ClassVar[str] = (
        "Procedural outliers are equal parts of samples with shuffled columns, noisy samples, and noise."
    )
    """If it is empty, the kind has none, and the -syn rows are left out."""

    encoding: Encoding | None = field(default=None, kw_only=True)
    """What widens its samples for a network."""
    roles: ColumnRoles | None = field(default=None, kw_only=True)
    """Those of the table that it was read from."""
    tensors: str = field(default="", kw_only=True)
    """The checksum of the tensors that it needs to read new samples. A run folder and an export keep them."""

    # In a run

    @classmethod
    def reader(cls, own: OwnData, resize: Resize, cache: SetCache) -> Reader["InputKind"]:
        raise NotImplementedError

    @staticmethod
    def batch(stored: "Tensor") -> "Tensor":
        """What a network takes for these rows of a set: N×C×H×W float32, where bytes become values in [0, 1].

        The memory stays channels-last, which convolutions prefer.
        """
        return (stored.clone() if stored.is_floating_point() else stored.float().div_(255)).permute(0, 3, 1, 2)

    @staticmethod
    def examples(shape: Shape) -> np.ndarray:
        """A few made-up rows of a set, to time a network and to check an export without the user's own samples."""
        return np.random.RandomState(0).randn(4, *shape[1:], shape[0]).astype("<f4")

    @staticmethod
    def outliers(train: SampleArray, count: int, seed: int) -> Iterator[np.ndarray]:
        """`count` synthetic OOD rows of the shape and type of `train`'s, a few at a time."""
        random, width = np.random.RandomState(seed % 2**32), train.shape[-1]
        each = max(1, _VALUES_AT_ONCE // width)
        for start in range(0, count, 3 * each):
            samples = train[random.randint(len(train), size=max(each, 64))].reshape(-1, width)
            shuffled = np.take_along_axis(samples, random.randint(len(samples), size=(each, width)), 0)
            hit = random.rand(each, width) < random.uniform(0.2, 1, (each, 1))
            hit[np.arange(each), random.randint(width, size=each)] = True
            noisy = samples[:each] + hit * random.uniform(1, 4, (each, 1)) * random.randn(each, width)
            noise = random.uniform(1, 3, (each, 1)) * random.randn(each, width)
            yield np.stack([shuffled, noisy, noise], 1).astype("<f4").reshape(-1, 1, 1, width)[: count - start]

    @staticmethod
    def preview(stored: np.ndarray) -> np.ndarray | None:
        """These rows of a set as uint8 N×H×W×C pictures for the report, if they can be shown."""
        return None

    def titled(self, name: str) -> str:
        """The data's name in a report. It must tell apart the ways in which one file can be read."""
        return name

    @property
    def recipe(self) -> Mapping[str, object]:
        """Settings that suit these samples."""
        return {}

    def describe(self, shape: Shape) -> str:
        return f"{self.name} of {shape[0]} values"

    @property
    def logit_classes(self) -> Sequence[str]:
        """Where each sample comes with a model's logits, their classes. That model is then used as it is given."""
        return ()

    def logit_head(self, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the bias that take a batch to those logits."""
        raise NotImplementedError

    # In an export

    def read_new(self, given: Any, shape: Shape, warn: Warn) -> Iterator[Sample]:
        """The samples in whatever a user hands to `predict`. From the command line that is a list of paths."""
        raise NotImplementedError

    def ready(self, tensors: Mapping[str, "Tensor"], device: "torch.device") -> Callable[..., Iterator[Sample]]:
        """`read_new`, for a kind that needs its `tensors` to read."""
        return self.read_new

    def probes(self, shape: Shape) -> np.ndarray:
        """Its `examples`, as its own sets store them."""
        return self.examples(shape)

    @staticmethod
    def count_new(paths: Sequence[Path]) -> int | None:
        """How many samples these files hold, if that is quick to tell."""
        return None

    @staticmethod
    def preview_new(name: str) -> np.ndarray | None:
        """A uint8 H×W×3 picture of the sample that `read_new` gave this name."""
        return None

    def out_of_range(self, flat: "Tensor") -> "Tensor":
        """For each sample of a flattened batch, whether it is unknown whatever the network says."""
        return (~(flat.abs() < np.inf)).any(1)

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        """The batch for what an ONNX graph is given."""
        return x

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return batch

    def card(self, shape: Shape) -> tuple[list[str], str]:
        """What a model card says of the input: its paragraphs, and what an ONNX graph takes."""
        return [f"The model takes {self.describe(shape)}."], f"`x` (float32, {'×'.join(map(str, ('N', *shape)))})"

    def to_json(self) -> dict[str, Any]:
        unused = [name for name in ("encoding", "roles", "tensors") if not getattr(self, name)]
        return {"kind": self.name} | {name: each for name, each in asdict(self).items() if name not in unused}

    def preprocessing(self, shape: Shape) -> dict[str, Any]:
        """`to_json`, with what a user of the ONNX graph must know beside it."""
        return self.to_json()

    def check(self, shape: Shape) -> None:
        """Raises a `ValueError` if an edit to `model.json` has left it unfit for a network of this input."""


@cache
def all_kinds() -> dict[str, type[InputKind]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    kinds = [InputKind]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.name: kind for kind in kinds}


def kind_named(name: str) -> type[InputKind]:
    if name not in all_kinds():
        raise ValueError(f"this version of bench has no kind of input named {name!r}")
    return all_kinds()[name]


def kind_from_json(stored: dict[str, Any]) -> InputKind:
    return from_json(kind_named(stored["kind"]), stored)
