"""The contract of a network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench.core.plugin import Plugin

if TYPE_CHECKING:
    from torch import nn


INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")


class Network(Plugin):
    """An architecture with its preprocessing, for `--backbone`."""

    image_size: int = 32
    mean: Sequence[float] = (0.0, 0.0, 0.0)
    std: Sequence[float] = (1.0, 1.0, 1.0)
    """For each channel of images in [0, 1]. With three, grey images are repeated."""
    crop: float | None = None
    """The share of the shorter side that a centre crop keeps, such as 0.875. By default images are resized whole."""
    interpolation: str = "bilinear"
    head: str = ""
    """The name of the layer that gives the logits. By default it is found by running the module."""
    stages: Sequence[str] = ()
    """The names of the layers that give the inner feature maps. By default each is the last at its resolution."""
    class_names: Sequence[str] = ()
    """What its given weights' outputs stand for. The user's classes are then matched by name."""
    _required = ("build",)

    def build(self, outputs: int) -> "nn.Module":
        """A module that maps normalised images to logits, alone or in a tuple, a dict or an object with `logits`."""
        raise NotImplementedError
