"""A user's set once the model has read it. It keeps the features, and asks its source for the inputs again."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.common.words import one_line
from bench.core.roles import Role
from bench.data.kinds.in_memory import ImageTensors, ModelInputs, TensorInputs
from bench.data.previews import MOST_CELLS, Preview, of_cells, of_pictures
from bench.data.sets import NoSamples, SampleArray, SampleSet, Shape
from bench.live.hashes import hashes_of
from bench.live.inputs import inputs_in, parts_of
from bench.live.models import GivenModel
from bench.live.reading import MOST_KEPT, Reading
from bench.live.sources import IndexedSource


def kind_for(model: GivenModel, shapes: frozenset[tuple[int, ...] | None], extremes: Tensor | None) -> ModelInputs:
    """Images beyond [0, 1] have been normalised, and each channel's `extremes` are then taken as black and white."""
    (shape, *others) = shapes
    if shape is None or others:
        return ModelInputs(model.layout)
    if len(shape) != 3 or shape[0] not in (1, 3) or min(shape[1:]) < 4:
        return TensorInputs(model.layout, shape)
    if extremes is None or (extremes.min() >= 0 and extremes.max() <= 1):
        return ImageTensors(model.layout, shape, [0.0] * shape[0], [1.0] * shape[0])
    low, span = extremes[0], extremes[1] - extremes[0]
    return ImageTensors(model.layout, shape, low.tolist(), span.where(span > 0, 1).tolist())


def stored_form(x: Tensor, kind: TensorInputs, name: str) -> np.ndarray:
    """The model's inputs as a set stores them."""
    if tuple(x.shape[1:]) != tuple(kind.sample_shape):
        raise BenchError(
            f"the samples of {name} have the shape {tuple(x.shape[1:])}, and those of the other sets "
            f"{tuple(kind.sample_shape)}. Give them the same."
        )
    return kind.from_graph_input(x).permute(0, 2, 3, 1).contiguous().numpy(force=True)


@dataclass(frozen=True, eq=False)
class LiveSet(SampleSet):
    reading: Reading
    inputs: SampleArray

    is_live = True

    @classmethod
    def of(cls, role: Role, reading: Reading, model: GivenModel, kind: ModelInputs, shape: Shape) -> "LiveSet":
        """A training set is read only when a row needs it, so its name cannot depend on its content."""
        content = b"" if role.stage == Role.TRAIN else reading.hashes.tobytes() + reading.labels.tobytes()
        fingerprint = _fingerprint(role, content)
        inputs = _ReadAgain(reading, model, kind, shape)
        return cls(Path(), len(reading.labels), fingerprint, reading, inputs, kind=kind.name)

    @property
    def is_streamed(self) -> bool:
        return self.inputs.shape[1] > 64

    def samples(self) -> SampleArray:
        return self.inputs

    def labels(self) -> np.ndarray:
        return self.reading.labels.copy()

    def hashes(self) -> np.ndarray:
        return self.reading.hashes

    def extras(self) -> dict[str, np.ndarray]:
        return {} if self.reading.groups is None else {"groups": self.reading.groups}

    def previews(self, places: np.ndarray, kind: ModelInputs) -> Iterable[Preview]:
        """Its source is read again. Tokens are not shown, and of a stream only the pictures."""
        if kind.has_pixels:
            return of_pictures(self.inputs, places, kind.preview)
        if not isinstance(source := self.reading.source, IndexedSource):
            return ()
        # One at a time, since a collate function may sort its samples.
        batches = (parts_of(source.fetch(self.reading.places[[at]])) for at in places)
        return (_preview(inputs_in(parts, kind.layout, source.name).values[0]) for parts in batches)

    def for_export(self, kind: ModelInputs) -> dict[str, np.ndarray]:
        """Some `inputs` and their `rows`, without reading any again."""
        first, places = self.reading.first, self.reading.places
        if not isinstance(kind, TensorInputs) or first is None:
            return {"rows": np.arange(self.count)[:MOST_KEPT], "inputs": self.reading.features[:MOST_KEPT].copy()}
        rows = np.flatnonzero(places < len(first))
        return {"rows": rows, "inputs": stored_form(first[places[rows]], kind, "val")} if len(rows) else {}


@dataclass(frozen=True, eq=False)
class UnreadSet(SampleSet):
    """One that was not given, or that no row has said it needs."""

    shape: Shape
    reason: str

    is_live = True

    @classmethod
    def of(cls, role: Role, kind: ModelInputs, shape: Shape, reason: str) -> "UnreadSet":
        return cls(Path(), 0, _fingerprint(role, b""), shape, reason, kind=kind.name)

    def samples(self) -> SampleArray:
        return NoSamples((0, *self.shape[1:], self.shape[0]), self.reason, np.dtype(np.float32))

    def labels(self) -> np.ndarray:
        return np.zeros(0, np.int64)


def _preview(inputs: Any) -> Preview:
    """Of a batch with one sample."""
    if isinstance(inputs, pd.DataFrame):
        return of_cells(inputs.columns, ("" if pd.isna(cell) is True else cell for _, (cell,) in inputs.items()))
    if isinstance(inputs, list | tuple | pd.Series | np.ndarray) and isinstance(text := next(iter(inputs)), str):
        return {"text": one_line(text)}
    if isinstance(inputs, Tensor | np.ndarray) and inputs.ndim == 2 and inputs.shape[1] <= MOST_CELLS:
        values = inputs[0].tolist()
        return of_cells(range(len(values)), (f"{each:.6g}" if isinstance(each, float) else each for each in values))
    return {}


def _fingerprint(role: Role, content: bytes) -> str:
    return digest(role, hashlib.sha256(content).hexdigest())


class _ReadAgain:
    dtype = np.dtype(np.float32)

    def __init__(self, reading: Reading, model: GivenModel, kind: ModelInputs, shape: Shape) -> None:
        self.reading, self.model, self.kind = reading, model, kind
        self.shape = len(reading.labels), *shape[1:], shape[0]
        self._stream: Iterator[Any] = iter(())
        self._start, self._held = np.inf, torch.zeros(0)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        source, places = self.reading.source, self.reading.places[rows]
        if not isinstance(self.kind, TensorInputs):
            raise BenchError(
                "it reads the inputs `x` themselves, which it can only do where they are one tensor of floats, of "
                "the same shape in every batch. Use `basis.net.features(x)` and `basis.logits(x)` alone."
            )
        x = self._tensor(source.fetch(places)) if isinstance(source, IndexedSource) else self._streamed(places)
        inputs = inputs_in({0: x}, replace(self.kind.layout, args=(0,), keywords=()), source.name)
        if not source.is_random and (hashes_of(inputs, np.empty((len(x), 0))) != self.reading.hashes[rows]).any():
            raise BenchError(
                f"{source.name} now gives other samples than it did at first. Give it without a shuffle or an "
                "augmentation of its own. If you have changed it, call bench.evaluate again."
            )
        return stored_form(x, self.kind, source.name)

    def _tensor(self, batch: Any) -> Tensor:
        name = self.reading.source.name
        if (x := self.model.prepared(inputs_in(parts_of(batch), self.kind.layout, name)).tensor) is None:
            raise BenchError(f"it reads the inputs, and those of {name} are not one tensor of floats.")
        return x

    def _streamed(self, places: np.ndarray) -> Tensor:
        """It goes on from the batch that it has, and starts again for an earlier sample."""
        if places.min() < self._start:
            self._stream, self._start, self._held = self.reading.source.batches(), 0, torch.zeros(0)
        found = []
        for place in np.sort(places).tolist():
            while place >= self._start + len(self._held):
                if (batch := next(self._stream, None)) is None:
                    self._start = np.inf
                    raise BenchError(f"{self.reading.source.name} now has fewer samples. Call bench.evaluate again.")
                self._start, self._held = self._start + len(self._held), self._tensor(batch)
            found.append(self._held[place - int(self._start)].clone())
        return torch.stack(found)[places.argsort().argsort()]
