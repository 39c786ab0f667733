"""The one pass of a model over a user's set."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.common.spill import Spill
from bench.live.hashes import hashes_of
from bench.live.inputs import GROUP_KEYS, ID_KEYS, as_numpy, fact_in, inputs_in, labels_in, parts_of
from bench.live.labels import Classes
from bench.live.models import GivenModel
from bench.live.sources import Source

_KEPT_BYTES, _FEWEST_KEPT, MOST_KEPT = 4 << 20, 8, 1000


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
        wanted = min(MOST_KEPT, max(_FEWEST_KEPT, _KEPT_BYTES // max(1, x[0].nbytes)))
        if (held := 0 if self.first is None else len(self.first)) < wanted:
            self.first = torch.cat([*([] if self.first is None else [self.first]), x[: wanted - held].cpu()])
        if x.ndim == 4:
            ends = torch.stack([x.amin(0).amin((1, 2)), x.amax(0).amax((1, 2))]).cpu()
            ends = ends if self.extremes is None else torch.cat([ends, self.extremes])
            self.extremes = torch.stack([ends.amin(0), ends.amax(0)])


def read(
    source: Source, model: GivenModel, classes: Classes | None, spill: Spill, advance: Callable[[int], object]
) -> Reading:
    """The labels of an OOD set, which has no `classes`, are ignored."""
    seen, layout, name = _Pass(), model.layout, source.name
    _let_the_allocator_keep_maps()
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


def _let_the_allocator_keep_maps() -> None:
    """glibc hands freed memory back to the system after every layer, until a block of about this size has been freed.

    A worker sets the allocator's options instead, but those could not be undone in the user's process.
    """
    np.empty(31 << 20, np.uint8)
