"""Image sets on a job's device. They stay uint8, and a batch is one index and one conversion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.data.sets import ImageSet

PREDICTION_BATCH = 256
_ENCODED_PIXELS = 1 << 19


@dataclass(frozen=True, eq=False)
class DeviceImages:
    pixels: Tensor
    """uint8, N×H×W×C. On the CPU these are the mapped file's own pages."""
    labels: Tensor

    @classmethod
    def of(cls, images: ImageSet, device: torch.device) -> "DeviceImages":
        return cls(torch.from_numpy(images.images()).to(device), torch.from_numpy(images.labels()).to(device))

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, index: Tensor) -> Tensor:
        return to_inputs(self.pixels.index_select(0, index))

    def batches(self) -> Iterator[Tensor]:
        return map(to_inputs, self.pixels.split(PREDICTION_BATCH))

    def shuffled(self, seed: int) -> Tensor:
        """A permutation that is the same on every device."""
        return torch.randperm(len(self), generator=torch.Generator().manual_seed(seed)).to(self.pixels.device)

    @torch.no_grad()
    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([function(x) for x in self.batches()])


@dataclass(frozen=True)
class TrainingData:
    """All that the trainer is given. It holds no test image."""

    train: DeviceImages
    val: DeviceImages | None
    val_ood: DeviceImages | None


def to_inputs(pixels: Tensor) -> Tensor:
    """uint8 N×H×W×C as float32 N×C×H×W in [0, 1]. The memory stays channels-last, which convolutions prefer.

    Points that are floats already, as in the synthetic study, keep their values.
    """
    return (pixels.clone() if pixels.is_floating_point() else pixels.float().div_(255)).permute(0, 3, 1, 2)


def encode(body: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A frozen network's features as N×D×1×1. Large images go a few at a time, which bounds the memory."""
    return torch.cat([body(part) for part in x.split(max(1, _ENCODED_PIXELS // x[0, 0].numel()))])[:, :, None, None]


def to_pixels(x: Tensor) -> np.ndarray:
    return (x * 255).round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()
