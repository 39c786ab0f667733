"""A user's set once the model has read it. It keeps the features, and asks its source for the inputs again."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.common.spill import Spill
from bench.core.roles import Role
from bench.data.kinds.in_memory import ImageTensors, ModelInputs, TensorInputs
from bench.data.sets import SampleArray, SampleSet, Shape
from bench.live.hashes import hashes_of
from bench.live.inputs import GROUP_KEYS, ID_KEYS, as_numpy, fact_in, inputs_in, labels_in, parts_of
from bench.live.labels import Classes
from bench.live.models import GivenModel
from bench.live.sources import IndexedSource, Source

_KEPT_BYTES, _FEWEST_KEPT, _MOST_KEPT = 4 << 20, 8, 1000


@dataclass(frozen=True, eq=False)
class Reading:
    """What one pass over a set has shown. The arrays have a row for each sample."""

    source: Source
    features: np.ndarray
    labels: np.ndarray
    hashes: np.ndarray
    ids: np.ndarray
    groups: np.ndarray | None
    places: np.ndarray
    """In the source."""
    shapes: frozenset[tuple[int, ...] | None]
    """Those of its samples, with None for any that is not one tensor of floats."""
    extremes: Tensor | None
    """2×C: the least and the largest value of each channel."""
    first: Tensor | None
    """The source's first inputs, on which an export checks itself."""

    def part(self, rows: np.ndarray, groups: np.ndarray | None) -> "Reading":
        arrays = {name: getattr(self, name)[rows] for name in ("features", "labels", "hashes", "ids", "places")}
        return replace(self, groups=None if groups is None else groups[rows], **arrays)


@dataclass
class _Pass:
    """Buffers that grow in place. Small arrays that were kept from each batch would pin the freed blocks."""

    labels: bytearray = field(default_factory=bytearray)
    hashes: bytearray = field(default_factory=bytearray)
    groups: bytearray = field(default_factory=bytearray)
    ids: list[Any] = field(default_factory=list)
    shapes: set[tuple[int, ...] | None] = field(default_factory=set)
    extremes: Tensor | None = None
    first: Tensor | None = None

    def see(self, x: Tensor | None) -> None:
        self.shapes.add(None if x is None else tuple(x.shape[1:]))
        if x is None or len(self.shapes) > 1:
            return
        wanted = min(_MOST_KEPT, max(_FEWEST_KEPT, _KEPT_BYTES // max(1, x[0].nbytes)))
        if (held := 0 if self.first is None else len(self.first)) < wanted:
            self.first = torch.cat([*([] if self.first is None else [self.first]), x[: wanted - held].cpu()])
        if x.ndim == 4:
            ends = torch.stack([x.amin((0, 2, 3)), x.amax((0, 2, 3))]).cpu()
            ends = ends if self.extremes is None else torch.cat([ends, self.extremes])
            self.extremes = torch.stack([ends.amin(0), ends.amax(0)])


def read(
    source: Source, model: GivenModel, classes: Classes | None, spill: Spill, advance: Callable[[int], object]
) -> Reading:
    """The labels of an OOD set, which has no `classes`, are ignored."""
    seen, layout, name = _Pass(), model.layout, source.name
    numbering = classes.numbering(source) if classes else {}

    def batches() -> Iterator[np.ndarray]:
        for parts in map(parts_of, source.batches()):
            labels = classes.numbers(labels_in(parts, layout), numbering, name) if classes else None
            inputs = model.prepared(inputs_in(parts, layout, name))
            seen.see(inputs.tensor)
            features = as_numpy(_features(model, inputs, name))
            if labels is not None and len(labels) != len(features):
                raise BenchError(f"a batch of {name} has {len(labels)} labels, and the model answers {len(features)}.")
            seen.labels += (np.full(len(features), -1, np.int64) if labels is None else labels).data
            seen.hashes += hashes_of(inputs, features).data
            if (ids := fact_in(parts, layout, ID_KEYS)) is not None:
                seen.ids += as_numpy(ids).tolist()
            if (groups := fact_in(parts, layout, GROUP_KEYS)) is not None:
                seen.groups += pd.util.hash_array(as_numpy(groups).astype(str).astype(object)).data
            if not (is_finite := np.isfinite(features).all(1)).all():
                place = len(seen.labels) // 8 - len(features) + int(is_finite.argmin())
                which = place if source.ids is None else source.ids[place]
                raise BenchError(
                    f"the model's answer to the sample {which} of {name} is not finite. Check that sample."
                )
            advance(len(features))
            yield features

    features, labels = spill.joined(batches()).view(np.float32), np.frombuffer(seen.labels, np.int64)
    if not len(labels):
        raise source.empty()
    places = np.arange(len(labels))
    if source.size not in (None, len(labels)):
        raise BenchError(
            f"{name} has {source.size:,} samples, and its batches have {len(labels):,}. Check its collate_fn."
        )
    ids = pd.Series(seen.ids).to_numpy() if len(seen.ids) == len(labels) else source.ids
    return Reading(
        source,
        features.reshape(len(labels), 1, 1, -1),
        labels,
        np.frombuffer(seen.hashes, np.uint64),
        places if ids is None else ids,
        np.frombuffer(seen.groups, np.uint64) if len(seen.groups) == len(seen.hashes) else None,
        places,
        frozenset(seen.shapes),
        seen.extremes,
        seen.first,
    )


def _features(model: GivenModel, inputs: Any, name: str) -> Tensor:
    try:
        return model.features(inputs)
    except Exception as error:
        error.add_note(f"The model raised this on a batch of {name}.")
        raise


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

    def for_export(self, kind: ModelInputs) -> dict[str, np.ndarray]:
        """Some `inputs` and their `rows`, without reading any again."""
        first, places = self.reading.first, self.reading.places
        if not isinstance(kind, TensorInputs) or first is None:
            return {"rows": np.arange(self.count)[:_MOST_KEPT], "inputs": self.reading.features[:_MOST_KEPT].copy()}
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
        return _Refusing((0, *self.shape[1:], self.shape[0]), self.reason)

    def labels(self) -> np.ndarray:
        return np.zeros(0, np.int64)


def _fingerprint(role: Role, content: bytes) -> str:
    return digest(role, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class _Refusing:
    shape: tuple[int, ...]
    reason: str
    dtype = np.dtype(np.float32)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        raise BenchError(self.reason)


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
