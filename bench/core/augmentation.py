"""The contract of an augmentation."""

from collections.abc import Sequence
from typing import ClassVar

from bench.core.method import Batch
from bench.core.plugin import Configurable


class Augmentation(Configurable):
    """Changes each training batch before any method sees it. Annotated attributes are its parameters."""

    _required: ClassVar[Sequence[str]] = ("augment",)

    needs_pixels = True
    """If not, it also takes vectors, and a frozen backbone's features."""
    pictures = "none"
    """The source of `Batch.pictures`: "syn" (procedural), a folder of images, or "none"."""

    def augment(self, batch: Batch) -> Batch:
        """Called after the recipe's flips and crops, with gradients off. The engine seeds PyTorch's draws."""
        raise NotImplementedError
