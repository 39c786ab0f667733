"""What a published model's own processor does to the colours, measured by running it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from bench.common.errors import BenchError, first_line

Processor = Callable[[Image.Image], np.ndarray]
"""From an RGB picture to the network's C×H×W input."""
OWN_PLUGIN = "Describe the model with `bench new network`, and give its weights with --weights."


@dataclass(frozen=True)
class Colours:
    """The processor gives squares of `size`, as (x − mean) / std of each channel in [0, 1], reversed under `bgr`."""

    size: int
    mean: np.ndarray
    std: np.ndarray
    bgr: bool

    @classmethod
    def of(cls, processor: Processor, name: str) -> "Colours":
        try:
            inputs = [processor(Image.new("RGB", (96, 64), each)) for each in ("black", "white", (255, 102, 0))]
        except Exception as error:
            raise BenchError(
                f"the processor of {name} fails on a picture ({first_line(error)}). {OWN_PLUGIN}"
            ) from None
        if (shape := inputs[0].shape) != (3, size := shape[-1], size):
            raise BenchError(f"the processor of {name} gives the shape {shape}, not RGB squares. {OWN_PLUGIN}")
        black, white, orange = (each[:, size // 2, size // 2].astype(float) for each in inputs)
        std = 1 / (white - black)
        return cls(size, -black * std, std, bool(((orange - black) * std).argmax() == 2))

    def pixels(self, inputs: np.ndarray) -> np.ndarray:
        """The H×W×3 RGB values from 0 to 255 that give these inputs."""
        return (255 * (inputs.transpose(1, 2, 0) * self.std + self.mean))[..., :: -1 if self.bgr else 1]
