"""The inputs of a model that was given in memory. They go to it as the user's loader gives them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from bench.common.words import listed
from bench.data import splits
from bench.data.kinds import InputKind
from bench.data.kinds.images import ImageKind
from bench.data.sets import SampleArray, Shape

if TYPE_CHECKING:
    from torch import Tensor

_OUTLIERS_FROM = 4096


@dataclass(frozen=True)
class Layout:
    """Which parts of a batch the model takes, and how. A part goes by its key, or by its place in a tuple."""

    args: Sequence[int | str] = (0,)
    keywords: Sequence[str] = ()
    packing: Literal["", "dict", "spread"] = ""
    """With "dict" it takes the keywords as one dict, and with "spread" the members of its only argument."""
    columns: Sequence[str] = ()
    """Those of a DataFrame that a module takes as a tensor, in their order."""
    lengths_on_host: bool = False
    """Whether it needs an input with one whole number for each sample on the CPU, as a packed sequence does."""

    @property
    def parts(self) -> list[int | str]:
        return [*self.args, *self.keywords]


@dataclass(frozen=True)
class ModelInputs(InputKind):
    """Any batches, such as tokens or a table. The model's own features stand for them, in a set and in an export."""

    layout: Layout

    name = "model inputs"
    backbones, most_to_derive = (), None
    needs_model = True
    # The inputs are not standardised, and may well be as large as a timestamp.
    largest_value = 1e30

    def describe(self, shape: Shape) -> str:
        return "the model's own inputs"

    def card(self, shape: Shape) -> tuple[list[str], str]:
        names = listed(f"`{each}`" for each in self.graph_inputs)
        return ["The model takes batches as the loaders gave them."], f"{names}, in the types and shapes of a batch"

    @property
    def graph_inputs(self) -> list[str]:
        parts = self.layout.parts
        return [each if isinstance(each, str) else f"x{each if len(parts) > 1 else ''}" for each in parts]


@dataclass(frozen=True)
class TensorInputs(ModelInputs):
    """One tensor of floats, with the same shape for each sample. A method gets it flattened, as N×D×1×1."""

    sample_shape: Sequence[int]

    name = "tensors"

    @property
    def shape(self) -> Shape:
        return math.prod(self.sample_shape), 1, 1

    @staticmethod
    def outliers(train: SampleArray, count: int, seed: int) -> Iterator[np.ndarray]:
        """As for standardised vectors, from a few thousand of the samples."""
        some = train[splits.cut(np.arange(len(train)), _OUTLIERS_FROM)]
        mean, std = some.mean(0), some.std(0)
        standardised = (some - mean) / np.where(std > 0, std, 1)
        return (each * std + mean for each in InputKind.outliers(standardised, count, seed))

    def describe(self, shape: Shape) -> str:
        return f"tensors of {'×'.join(map(str, self.sample_shape))} values"

    def card(self, shape: Shape) -> tuple[list[str], str]:
        about = f"The model takes {self.describe(shape)}, prepared as the loaders prepared them."
        return [about], f"`x` (float32, {'×'.join(map(str, ('N', *self.sample_shape)))})"

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        return x.reshape(-1, *self.shape)

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return batch.reshape(-1, *self.sample_shape)


@dataclass(frozen=True)
class ImageTensors(TensorInputs):
    """N×C×H×W floats. A method gets them in [0, 1] as it does any image, whatever the loader's normalisation."""

    low: Sequence[float]
    span: Sequence[float]
    """For each channel, the value of black and the distance to white."""

    name, noun = "image tensors", "image"
    has_pixels = equal_samples_are_copies = True
    largest_batch, fewest_epochs = ImageKind.largest_batch, ImageKind.fewest_epochs
    about_outliers = ImageKind.about_outliers
    examples = staticmethod(ImageKind.examples)
    out_of_range = ImageKind.out_of_range

    @property
    def shape(self) -> Shape:
        channels, height, width = self.sample_shape
        return channels, height, width

    @staticmethod
    def outliers(train: SampleArray, count: int, seed: int) -> Iterator[np.ndarray]:
        return ImageKind.outliers(_AsBytes(train), count, seed)

    @staticmethod
    def preview(stored: np.ndarray) -> np.ndarray:
        return (255 * stored.clip(0, 1)).round().astype(np.uint8)

    def describe(self, shape: Shape) -> str:
        return f"{shape[1]}×{shape[2]} images"

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        return (x - x.new_tensor(self.low)[:, None, None]) / x.new_tensor(self.span)[:, None, None]

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return batch * batch.new_tensor(self.span)[:, None, None] + batch.new_tensor(self.low)[:, None, None]


class _AsBytes:
    dtype = np.dtype(np.uint8)

    def __init__(self, images: SampleArray) -> None:
        self.images, self.shape = images, images.shape

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: object) -> np.ndarray:
        return ImageTensors.preview(self.images[rows])
