"""What is known of data that is vectors, not images. Such a set is stored as N×1×1×D float32 values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")
"""N×D float32 values. An ONNX graph is traced through the same code as arrays take."""


@dataclass(frozen=True)
class Vectors:
    columns: Sequence[str]
    """The features, and after them any logits."""
    mean: Sequence[float]
    std: Sequence[float]
    """Both are those of the training split."""
    low: Sequence[float]
    high: Sequence[float]
    """In standardised units. A value beyond these is unknown, since a network can be surest where it has seen least."""
    logits: Sequence[str] = ()
    """The class of each of the last columns, where they are a model's logits."""

    def standardise(self, values: Array) -> Array:
        return (values - _like(values, self.mean)) / _like(values, self.std)

    def out_of_range(self, standardised: Array) -> Array:
        """For each row, whether a value is beyond its bounds or is no number."""
        within = (standardised >= _like(standardised, self.low)) & (standardised <= _like(standardised, self.high))
        return (~within).any(1)  # type: ignore[return-value,unused-ignore]


def _like(values: Array, numbers: Sequence[float]) -> Array:
    return np.asarray(numbers, "<f4") if isinstance(values, np.ndarray) else values.new_tensor(numbers)
