"""What is known of data that is vectors, not images. Such a set is stored as N×1×1×D float32 values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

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
    """The class of each of the last columns, where they are a model's logits. A single one is its class's log-odds."""
    logit_range: Sequence[float] = ()
    """Logits are brought within these two ends, since a mask such as -1e9 would take all the digits of float32."""
    probability_total: float | None = None
    """Where the last columns hold probabilities in place of logits, what they add up to."""
    identifiers: Sequence[int] = ()
    """The places in the training array of the columns that were left out. Later arrays may have them too."""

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
