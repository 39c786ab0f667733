"""Vectors and the rows of tables. A set stores N×1×1×D float32 values: standardised numbers, and categories' codes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bench.common.words import counted, some
from bench.data.encoding import MISSING
from bench.data.kinds import InputKind, Sample, Warn
from bench.data.kinds.vectors.fields import Field, spans
from bench.data.kinds.vectors.outliers import row_outliers
from bench.data.own.listing import OwnData, Reader
from bench.data.own.roles import ColumnRoles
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
    fields: Sequence[Field] = ()
    """The table's columns that give the `columns`, unless all are numbers."""
    gaps: Sequence[int] = ()
    """The places of the columns that had missing values in training. In any other, a missing value is unknown."""
    clipped: Sequence[int] = ()
    """Those that are brought within their bounds. They are the parts of dates, since new samples have later ones."""
    embedded: Sequence[int] = ()
    """Those that belong to an embedding."""
    roles: ColumnRoles = field(default_factory=ColumnRoles, kw_only=True)

    name = "vectors"
    option = "features"
    help = "A table of numbers, categories, dates or embeddings with a column of labels, or .npz with x and y."
    other_options = ("test",)
    outliers = staticmethod(row_outliers)

    @classmethod
    def reader(cls, own: OwnData, resize: Resize, cache: SetCache) -> Reader[InputKind]:
        from bench.data.kinds.vectors.reader import VectorReader

        return VectorReader(own, cache)

    @cached_property
    def inputs(self) -> Sequence[Field]:
        return self.fields or list(map(Field, self.columns))

    @property
    def takes_arrays(self) -> bool:
        """Whether a user can give the `columns` themselves."""
        return not any(each.type in ("category", "date") for each in self.fields)

    @property
    def recipe(self) -> Mapping[str, object]:
        is_table = self.encoding and not self.embedded
        return {"lr": 3e-3, "schedule": "cosine"} | ({"weight_decay": 3e-4} if is_table else {})

    def describe(self, shape: Shape) -> str:
        return (
            f"rows of {counted(len(self.fields), 'column')}"
            if self.fields
            else f"vectors of {counted(len(self.columns), 'value')}"
        )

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
        weight = np.zeros((len(classes), self.encoding.width if self.encoding else len(self.columns)), "<f4")
        weight[range(len(classes)), np.add(columns, len(self.encoding.passed if self.encoding else self.columns))] = std
        return weight, mean

    def read_new(self, given: Any, shape: Shape, warn: Warn) -> Iterator[Sample]:
        from bench.data.kinds.vectors.new_samples import samples_in

        return samples_in(given, self, warn)

    def probes(self, shape: Shape) -> np.ndarray:
        values = self.examples((len(self.columns), 1, 1))
        values[..., [span.start for each, span in spans(self.fields) if each.type == "category"]] = 0
        return values

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        return self.standardise(x)[:, :, None, None]

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return self.restore(batch.flatten(1))

    def card(self, shape: Shape) -> tuple[list[str], str]:
        names = [each.name if each.type == "number" else f"{each.name} ({each.type})" for each in self.inputs]
        paragraphs = [
            f"A sample has {counted(len(names), 'column')}: {some(names, 30)}.",
            "Give them as they are. The model encodes them as in training, with the figures in model.json.",
            "A sample is also unknown if a cell cannot be read, or is missing in a column that training always had "
            "filled, or lies outside its training range by more than that range's width. So is a new category, unless "
            "new ones were common in training.",
        ]
        return paragraphs, f"`x` (float32, N×{len(self.columns)}: {self._steps})"

    @property
    def _steps(self) -> str:
        types = {each.type for each in self.fields}
        steps = ["the `columns` of its preprocessing in their order, not yet scaled, with NaN for a missing value"]
        steps += ["a category as its place in the `categories` of its field, or -1"] if "category" in types else []
        steps += ["a date as days since 1970, month from 1, weekday from 0 for Monday, and hour"] * ("date" in types)
        return "; ".join(steps)

    def preprocessing(self, shape: Shape) -> dict[str, Any]:
        return self.to_json() | {"steps": self._steps}

    def check(self, shape: Shape) -> None:
        lengths = set(map(len, (self.columns, self.mean, self.std, self.low, self.high)))
        lengths.add(count := sum(len(span) for _, span in spans(self.inputs)))
        if lengths != {count} or not all(each > 0 for each in self.std):
            raise ValueError("`preprocessing` must have each column with its bounds, mean and positive std")
        units = [*self.encoding.levels, *self.encoding.ramps] if self.encoding else []
        places = [*self.gaps, *self.clipped, *(each[0] for each in units), *getattr(self.encoding, "passed", ())]
        if (self.encoding.width if self.encoding else count) != shape[0] or not set(places) <= set(range(count)):
            raise ValueError(f"`preprocessing` must give the network {shape[0]} values")

    def standardise(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            values = with_plain_logits(values, len(self.logits), self.probability_total, self.logit_range)
            values, library = (values - _like(values, self.mean)) / _like(values, self.std), _library(values)
            if self.clipped:
                within = library.minimum(library.maximum(values, _like(values, self.low)), _like(values, self.high))
                values = library.where(
                    self._mask(values, self.clipped) & (abs(values) < self.largest_value), within, values
                )
            if self.gaps:
                # A row with nothing in it stays unknown.
                has_values = (values == values).any(1)[:, None]
                values = library.where(self._mask(values, self.gaps) & (values != values) & has_values, MISSING, values)
            return values

    def _mask(self, values: Array, places: Sequence[int]) -> Array:
        return _like(values, np.isin(range(len(self.columns)), places).astype(float).tolist()) > 0

    def restore(self, standardised: Array) -> Array:
        """Values as a user gives them, which `standardise` turns into these."""
        values = standardised * _like(standardised, self.std) + _like(standardised, self.mean)
        values = _library(values).where(standardised == MISSING, math.nan, values) if self.gaps else values
        if self.probability_total:
            logits = values[:, -len(self.logits) :]
            shares = _library(values).exp(logits) if len(self.logits) > 1 else 1 / (1 + _library(values).exp(-logits))
            logits[:] = self.probability_total * shares
        return values

    def within_bounds(self, standardised: Array) -> Array:
        within = (standardised >= _like(standardised, self.low)) & (standardised <= _like(standardised, self.high))
        return within | (standardised == MISSING) if self.gaps else within

    def out_of_range(self, standardised: Array) -> Array:
        """For each row, whether a value is beyond its bounds or is no number."""
        beyond = (~self.within_bounds(standardised)).any(1)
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
