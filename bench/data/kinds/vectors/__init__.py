"""Vectors. A set stores them standardised, as N×1×1×D float32 values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bench.common.words import counted, some
from bench.data.kinds import InputKind, Sample, Warn
from bench.data.own.listing import OwnData, Reader
from bench.data.resizing import Resize
from bench.data.sets import SetCache, Shape

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")
"""N×D float32 values. An ONNX graph is traced through the same code as arrays take."""

NEGLIGIBLE = 20
"""A logit this far below its row's largest has a probability under 1e-8."""
ROUNDED_UP = 1.001
"""The most that a probability may be."""
# A single probability stays this far from 0 and 1, so that its log-odds are finite in float32.
_MARGIN = 2.0**-24


@dataclass(frozen=True)
class VectorKind(InputKind):
    columns: Sequence[str]
    """The features, and after them any logits."""
    mean: Sequence[float]
    std: Sequence[float]
    """Both are those of the training split."""
    low: Sequence[float]
    high: Sequence[float]
    """In standardised units. A value beyond these is unknown, since a network can be surest where it has seen least."""
    logits: Sequence[str] = ()
    """The class of each of the last columns, where they are a model's logits. A single one is its class's log-odds."""
    logit_range: Sequence[float] = ()
    """Logits are brought within these two ends, since a mask such as -1e9 would take all the digits of float32."""
    probability_total: float | None = None
    """Where the last columns hold probabilities in place of logits, what they add up to."""
    identifiers: Sequence[int] = ()
    """The places in the training array of the columns that were left out. Later arrays may have them too."""

    name = "vectors"
    option = "features"
    help = "Vectors in place of images: a table with a column label, or .npz with x and y."

    @classmethod
    def reader(cls, own: OwnData, resize: Resize, cache: SetCache) -> Reader[InputKind]:
        from bench.data.kinds.vectors.reader import VectorReader

        return VectorReader(own, cache)

    def describe(self, shape: Shape) -> str:
        return f"standardised vectors of {counted(shape[0], 'value')}"

    @property
    def logit_classes(self) -> Sequence[str]:
        return self.logits

    def logit_head(self, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """It picks the logits' columns, and undoes the standardising."""
        if len(self.logits) == 1:
            # As with a network's single logit, z becomes z/2 for its class and −z/2 for the other.
            columns, factors = [-1, -1], [0.5 if name in self.logits else -0.5 for name in classes]
        else:
            columns, factors = [self.logits.index(name) - len(self.logits) for name in classes], [1.0] * len(classes)
        std, mean = (np.multiply(factors, np.take(each, columns)).astype("<f4") for each in (self.std, self.mean))
        weight = np.zeros((len(classes), len(self.columns)), "<f4")
        weight[range(len(classes)), columns] = std
        return weight, mean

    def read_new(self, given: Any, shape: Shape, warn: Warn) -> Iterator[Sample]:
        from bench.data.kinds.vectors.new_samples import samples_in

        return samples_in(given, self, warn)

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        return self.standardise(x)[:, :, None, None]

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return self.restore(batch.flatten(1))

    def card(self, shape: Shape) -> tuple[list[str], str]:
        paragraphs = [
            f"A sample is {counted(len(self.columns), 'number')}: {some(self.columns, 12)}.",
            "Give them as they are. The model scales them as in training, with the figures in model.json.",
            "A sample is also unknown if a value is missing or not finite, or lies outside its training range by more "
            "than that range's width.",
        ]
        return paragraphs, f"`x` (float32, N×{shape[0]}, not yet standardised)"

    def preprocessing(self, shape: Shape) -> dict[str, Any]:
        return self.to_json() | {"steps": "these columns in this order, as they are; the model scales them"}

    def check(self, shape: Shape) -> None:
        lengths = set(map(len, (self.columns, self.mean, self.std, self.low, self.high)))
        if lengths != {shape[0]} or not all(each > 0 for each in self.std):
            raise ValueError(
                f"`preprocessing` must have {shape[0]} columns, each with its bounds, mean and positive std"
            )

    def standardise(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            values = with_plain_logits(values, len(self.logits), self.probability_total, self.logit_range)
            return (values - _like(values, self.mean)) / _like(values, self.std)

    def restore(self, standardised: Array) -> Array:
        """Values as a user gives them, which `standardise` turns into these."""
        values = standardised * _like(standardised, self.std) + _like(standardised, self.mean)
        if self.probability_total:
            logits = values[:, -len(self.logits) :]
            shares = _library(values).exp(logits) if len(self.logits) > 1 else 1 / (1 + _library(values).exp(-logits))
            logits[:] = self.probability_total * shares
        return values

    def out_of_range(self, standardised: Array) -> Array:
        """For each row, whether a value is beyond its bounds or is no number."""
        within = (standardised >= _like(standardised, self.low)) & (standardised <= _like(standardised, self.high))
        beyond = (~within).any(1)
        if self.logit_range:
            # The bounds let any logit be masked, but not all of a row's.
            first, least = -len(self.logits), self.logit_range[0] + NEGLIGIBLE + 1
            ends = [(least - mean) / std for mean, std in zip(self.mean[first:], self.std[first:], strict=True)]
            beyond = beyond | ~(standardised[:, first:] > _like(standardised, ends)).any(1)
        return beyond  # type: ignore[return-value,unused-ignore]


def with_plain_logits(values: Array, count: int, probability_total: float | None, ends: Sequence[float]) -> Array:
    """With the last `count` columns as logits within `ends`. Their softmax stays, and so does any NaN."""
    if not probability_total and not ends:
        return values
    library, logits = _library(values), values[:, -count:]
    with np.errstate(all="ignore"):
        if probability_total:
            shares = logits / probability_total
            inner = shares.clip(_MARGIN, 1 - _MARGIN)
            logits = library.log(shares) if count > 1 else library.log(inner / (1 - inner))
            logits = library.where((shares >= 0) & (shares <= ROUNDED_UP), logits, math.nan)
        if ends:
            top = library.amax(logits, 1)[:, None]
            moved = top.clip(ends[0] + NEGLIGIBLE, ends[1])
            logits = library.where(moved == top, logits, logits - top + moved)
            logits = library.where(logits < ends[0], ends[0], logits)
    return logits if count == values.shape[1] else library.concatenate([values[:, :-count], logits], 1)  # type: ignore[no-any-return,unused-ignore]


def _library(values: Array) -> Any:
    if isinstance(values, np.ndarray):
        return np
    import torch

    return torch


def _like(values: Array, numbers: Sequence[float]) -> Array:
    return np.asarray(numbers, "<f4") if isinstance(values, np.ndarray) else values.new_tensor(numbers)
