"""Images. A set stores them as uint8 N×H×W×C."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.errors import BenchError
from bench.core.network import INTERPOLATIONS
from bench.data.image_files import files_under, read_image
from bench.data.kinds import InputKind, Sample, Warn
from bench.data.kinds.images.outliers import procedural_images
from bench.data.own.listing import OwnData, Reader
from bench.data.resizing import Resize
from bench.data.sets import SetCache, Shape, to_shape

if TYPE_CHECKING:
    from torch import Tensor

_PREVIEW = Resize(160)


@dataclass(frozen=True)
class ImageKind(Resize, InputKind):
    white_level: int | None = None
    """The value that is white in its 16-bit images."""

    name, noun, placeholder = "images", "image", "IMAGES"
    option = "images"
    metavar = "DIR"
    help = "Your images, with a folder for each class, or with --labels."
    other_options = ("labels", "image_size", "weights", "corruptions")
    has_pixels = equal_samples_are_copies = True
    backbones = ()
    largest_batch, fewest_epochs, most_to_derive = 256, 30, None
    about_outliers = (
        "Procedural OOD images are equal parts of dead leaves, 1/f noise and patch-shuffled training images."
    )
    outliers = staticmethod(procedural_images)

    @classmethod
    def reader(cls, own: OwnData, resize: Resize, cache: SetCache) -> Reader[InputKind]:
        from bench.data.kinds.images.reader import ImageReader

        return ImageReader(own, resize, cache)

    @staticmethod
    def examples(shape: Shape) -> np.ndarray:
        """They are smooth, since on noise a network's outputs may hardly depend on its weights."""
        import torch

        coarse = torch.from_numpy(np.random.RandomState(0).rand(4, shape[0], 4, 4))
        smooth = torch.nn.functional.interpolate(coarse, shape[1:], mode="bilinear")
        return (255 * smooth).to(torch.uint8).permute(0, 2, 3, 1).contiguous().numpy()

    @staticmethod
    def preview(stored: np.ndarray) -> np.ndarray:
        return stored

    def describe(self, shape: Shape) -> str:
        return f"{shape[1]}×{shape[2]} images"

    def read_new(self, given: Any, shape: Shape, warn: Warn) -> Iterator[Sample]:
        from bench.data.kinds.images.new_samples import images_in

        return (
            Sample(name, to_shape(each, shape[0], Resize(self.size))) for name, each in images_in(given, self, warn)
        )

    @staticmethod
    def count_new(paths: Sequence[Path]) -> int:
        return sum(1 for path in paths for _ in (files_under(path) if path.is_dir() else [path]))

    @staticmethod
    def preview_new(name: str) -> np.ndarray | None:
        try:
            return read_image(Path(name), _PREVIEW)[0]
        except BenchError:
            return None

    def out_of_range(self, flat: "Tensor") -> "Tensor":
        return (~((flat >= -1) & (flat <= 2))).any(1)

    def card(self, shape: Shape) -> tuple[list[str], str]:
        colour = "RGB" if shape[0] == 3 else "grey"
        steps = f"An image is turned upright, flattened on white and {self.steps()}. It enters as {colour} in [0, 1]."
        return [steps], super().card(shape)[1]

    def preprocessing(self, shape: Shape) -> dict[str, Any]:
        steps = f"turned upright, flattened on white, {self.steps()}, divided by 255"
        return self.to_json() | {"channels": shape[0], "steps": steps}

    def check(self, shape: Shape) -> None:
        if self.size != shape[1]:
            raise ValueError("`preprocessing` is not what the network takes")
        if self.interpolation not in INTERPOLATIONS or not (self.crop is None or 0.01 <= self.crop <= 1):
            raise ValueError("`preprocessing` has an impossible crop or interpolation")
