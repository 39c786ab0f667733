"""A user's set of samples as a source of batches: each sample once, and in the same order every time."""

import copy
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import count, islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.utils import data as torch_data
from torch.utils._pytree import tree_leaves
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset, default_collate

from bench.common.errors import BenchError, first_line, type_of
from bench.common.hashing import derive_seed
from bench.live.inputs import is_array, is_numbers, parts_of, rows_of, size_of
from bench.training.seeding import seeded

_ARRAY_BATCH, _DATASET_BATCH = 256, 64
_TRIED = 8
_END = object()
MIXED: Mapping[str, int] = {"": -1}
"""The classes of a concatenation whose members number theirs differently."""


@dataclass(eq=False)
class Source:
    """Batches that can only be read from the first to the last."""

    name: str
    """As the user wrote it, such as `test` or `ood['svhn']`."""
    batches_from: Any
    size: int | None = None
    ids: np.ndarray | None = None
    classes: Mapping[str, int] = field(default_factory=dict)
    """The label that the data set gives each class, where it says so."""
    files: frozenset[str] = frozenset()
    """Those that its samples are read from, where it says so."""
    is_random: bool = False
    """Whether it has been seen to draw random numbers for its samples."""
    _begun: Iterator[Any] | None = None
    _is_spent: bool = False

    def first(self) -> Any:
        """The first batch, which `batches` then gives without reading it again."""
        rest = self.batches()
        if (batch := next(rest, _END)) is _END:
            raise self.empty()
        self._begun = _resumed(batch, rest)
        return batch

    def empty(self) -> BenchError:
        spent = " It can be read only once, and may have been before. Make it anew." if self._is_spent else ""
        return BenchError(f"{self.name} has no samples.{spent}")

    def batches(self) -> Iterator[Any]:
        begun, self._begun = self._begun, None
        return begun or self._read()

    def _read(self) -> Iterator[Any]:
        if self._is_spent:
            raise BenchError(f"{self.name} can be read only once, and is needed again. Give a DataLoader or a Dataset.")
        # A shuffle that draws from the global generators is then the same in each pass.
        with seeded(derive_seed(0, 0, self.name)):
            batches = iter(self.batches_from)
        self._is_spent = batches is self.batches_from
        for number in count(1):
            with seeded(derive_seed(0, 0, self.name, number)):
                batch = next(batches, _END)
            if batch is _END:
                return
            yield batch


@dataclass(eq=False, kw_only=True)
class IndexedSource(Source):
    """Any of its samples can be read at any time. `batches_from` makes a batch of the given `rows`."""

    rows: np.ndarray
    batch_size: int
    workers: Mapping[str, Any] = field(default_factory=dict)
    """Those options of the user's DataLoader."""

    def fetch(self, places: np.ndarray) -> Any:
        with seeded(derive_seed(0, 0, self.name, int(places[0]))):
            return self.batches_from(self.rows[places])

    def _read(self) -> Iterator[Any]:
        # A collate function that sorts its samples would part them from their ids.
        reorders = isinstance(self.batches_from, _Collated) and self.batches_from.reorders(self.rows)
        batches = _Batches(self.batches_from, self.rows, 1 if reorders else self.batch_size, self.name)
        loader = DataLoader(batches, None, collate_fn=_as_it_is, generator=torch.Generator(), **self.workers)
        for batch, is_random in loader:
            self.is_random |= is_random
            yield batch


def source_of(given: Any, name: str, sample_axes: int | None = None) -> Source:
    """`sample_axes` tells a list of unlabelled samples from a list of batches."""
    if isinstance(given, DataLoader):
        return _of_loader(given, name)
    if isinstance(given, IterableDataset):
        return Source(name, DataLoader(given, _DATASET_BATCH, generator=torch.Generator()))
    if isinstance(given, list | tuple) and given and isinstance(given[0], DataLoader | torch_data.Dataset):
        raise BenchError(f"{name} has several sets in a list. Name OOD and shifted ones in a dict, and join others.")
    if parts := _arrays_in(given):
        return _of_arrays(parts, name)
    if isinstance(given, str | PathLike | bytes | Mapping | type | torch.nn.Module):
        raise _no_set(given, name)
    if isinstance(given, Sized) and hasattr(given, "__getitem__") and not _holds_batches(given, sample_axes):
        return _of_dataset(given, name, np.arange(len(given)), _DATASET_BATCH, default_collate, {})
    if not isinstance(given, Iterable):
        raise _no_set(given, name)
    _check_drops_none(getattr(given, "__dict__", {}).values(), name)
    return Source(name, given)


def _check_drops_none(loaders: Iterable[object], name: str) -> None:
    """For a set that is read by a loop of its own."""
    if any(getattr(each, "drop_last", False) is True for each in loaders):
        raise BenchError(f"{name} drops its last batch, and every sample must be read. Set drop_last=False.")


def _no_set(given: object, name: str) -> BenchError:
    files = " For files, call bench.run." if isinstance(given, str | PathLike) else ""
    return BenchError(f"{name} takes a DataLoader, a Dataset or arrays (x, y), not {type_of(given)}.{files}")


def _arrays_in(given: Any) -> tuple[Any, ...]:
    """`(x,)` or `(x, y)`; empty if it is neither."""

    def is_column(part: Any) -> bool:
        if isinstance(part, Mapping):
            return bool(part) and all(is_array(each) or isinstance(each, list) for each in part.values())
        return is_array(part) or (isinstance(part, list) and bool(part) and isinstance(part[0], str | int | float))

    if is_column(given):
        return (given,)
    if isinstance(given, tuple) and given and all(is_column(each) or isinstance(each, list) for each in given):
        return given
    is_pair = isinstance(given, list) and len(given) == 2 and all(map(is_column, given))
    return tuple(given) if is_pair and not isinstance(given[1], Mapping) and np.ndim(given[1]) == 1 else ()


def _holds_batches(given: Any, sample_axes: int | None) -> bool:
    """A list may hold samples or batches. A sample has a single label, and a batch has none that stands alone."""
    if not isinstance(given, list | tuple) or not given:
        return False
    if is_array(first := given[0]):
        return first.ndim != sample_axes
    parts = first.values() if isinstance(first, Mapping) else first if isinstance(first, list | tuple) else [first]
    return not any(np.isscalar(each) or getattr(each, "ndim", 1) == 0 for each in parts)


def _of_arrays(parts: tuple[Any, ...], name: str) -> Source:
    parts = tuple(each.tocsr() if sparse.issparse(each) else each for each in parts)
    sizes = {size_of(each) for part in parts for each in (part.values() if isinstance(part, Mapping) else [part])}
    if len(sizes) > 1 or None in sizes:
        shown = " and ".join(f"{each or 0:,}" for each in sorted(sizes, key=lambda each: each or 0))
        raise BenchError(f"the arrays of {name} have {shown} rows. Give each one row for every sample.")
    rows = np.arange(sizes.pop() or 0)
    ids = parts[0].index.to_numpy(copy=True) if isinstance(parts[0], pd.DataFrame | pd.Series) else rows

    def batch(chosen: np.ndarray) -> tuple[Any, ...]:
        return tuple(rows_of(each, chosen) for each in parts)

    return IndexedSource(name, batch, len(rows), ids, rows=rows, batch_size=_ARRAY_BATCH)


def _of_loader(loader: DataLoader[Any], name: str) -> Source:
    dataset, size = loader.dataset, loader.batch_size
    has_own_loop = type(loader).__iter__ is not DataLoader.__iter__
    if isinstance(dataset, IterableDataset) and not has_own_loop:
        # Each worker would give every sample, unless the data set divides them itself.
        return Source(name, DataLoader(dataset, size, collate_fn=loader.collate_fn, generator=torch.Generator()))
    if has_own_loop or loader.batch_sampler is None:
        _check_drops_none((loader, loader.batch_sampler, loader.sampler), name)
        return Source(name, loader, classes=_classes_of(dataset))
    options = ("num_workers", "worker_init_fn", "multiprocessing_context", "prefetch_factor", "timeout")
    workers = {each: getattr(loader, each) for each in options if loader.num_workers}
    with seeded(0):
        rows, size = _sampled(loader.batch_sampler, dataset, name)
    return _of_dataset(dataset, name, rows, size, loader.collate_fn, workers)


def _sampled(batch_sampler: Any, dataset: Any, name: str) -> tuple[np.ndarray, int]:
    """The rows that a sampler draws from, ascending, and the size of its batches."""
    if type(batch_sampler) is torch_data.BatchSampler:
        sampler: Any = batch_sampler.sampler
        size = batch_sampler.batch_size
        if type(sampler) in (torch_data.SequentialSampler, torch_data.RandomSampler):
            return np.arange(len(sampler.data_source)), size
        if type(sampler) is torch_data.WeightedRandomSampler:
            return np.flatnonzero(sampler.weights.cpu().numpy()), size
        if type(sampler) is torch_data.DistributedSampler:
            return np.arange(len(dataset)), size
        batch_sampler = torch_data.BatchSampler(sampler, size, drop_last=False)
    # A sampler may never end.
    first, second = (list(islice(batch_sampler, 10 * len(dataset))) for _ in range(2))
    rows, again = (np.unique(np.concatenate([np.zeros(0, int), *map(np.asarray, each)])) for each in (first, second))
    drops = getattr(batch_sampler, "drop_last", False) and len(rows) < len(dataset)
    if drops or not np.array_equal(rows, again):
        raise BenchError(
            f"the sampler of {name} leaves samples out, by chance or with its last batch. Give a DataLoader without it."
        )
    return rows, int(np.median([len(each) for each in first] or [1]))


def _of_dataset(
    dataset: Any, name: str, rows: np.ndarray, size: int, collate: Callable[..., Any], workers: Mapping[str, Any]
) -> Source:
    files, make = _files_of(dataset), _Collated(dataset, collate, name)
    ids = rows if files is None else files[rows]
    paths = frozenset(() if files is None else map(os.path.abspath, ids))
    return IndexedSource(
        name, make, len(rows), ids, _classes_of(dataset), paths, rows=rows, batch_size=size, workers=workers
    )


def _files_of(dataset: Any) -> np.ndarray | None:
    """Those of torchvision's `ImageFolder`, and of what is made like it."""
    if isinstance(dataset, Subset):
        files = _files_of(dataset.dataset)
        return None if files is None else files[np.asarray(dataset.indices, int)]
    if isinstance(dataset, ConcatDataset):
        parts = [each for each in map(_files_of, dataset.datasets) if each is not None]
        return np.concatenate(parts) if len(parts) == len(dataset.datasets) else None
    samples = getattr(dataset, "samples", None)
    if not hasattr(dataset, "root") or not isinstance(samples, list) or not 0 < len(samples) == len(dataset):
        return None
    is_listing = isinstance(samples[0], tuple | list) and isinstance(samples[0][0], str | PathLike)
    return np.array([str(each[0]) for each in samples], object) if is_listing else None


def _classes_of(dataset: Any) -> Mapping[str, int]:
    if isinstance(dataset, Subset):
        return _classes_of(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        first, *others = map(_classes_of, dataset.datasets)
        return first if all(each == first for each in others) else MIXED if first and all(others) else {}
    known = {} if getattr(dataset, "target_transform", None) else getattr(dataset, "class_to_idx", {})
    return {str(key): int(label) for key, label in known.items()}


@dataclass(frozen=True)
class _Collated:
    dataset: Any
    collate: Callable[..., Any]
    name: str
    held: dict[int, Any] = field(default_factory=dict)
    """Samples that have been read ahead."""

    def __call__(self, rows: np.ndarray) -> Any:
        if not self.held.keys() & rows.tolist():
            return self._batch(self._samples(rows.tolist()))
        fresh = iter(self._samples([row for row in rows.tolist() if row not in self.held]))
        return self._batch([self.held.pop(row) if row in self.held else next(fresh) for row in rows.tolist()])

    def reorders(self, rows: np.ndarray) -> bool:
        """Whether a few samples in reverse fail to give their batch in reverse."""
        if self.collate is default_collate or len(rows) < 2:
            return False
        chosen = np.unique(rows[np.linspace(0, len(rows) - 1, _TRIED).astype(int)]).tolist()
        with seeded(0):
            if not isinstance(samples := self._samples(chosen), list):
                return False
            self.held.update(zip(chosen, samples, strict=True))
            both = [tree_leaves(parts_of(self.collate(copy.deepcopy(each)))) for each in (samples, samples[::-1])]
        pairs = (
            each for each in zip(*both, strict=False) if isinstance(each[0], Tensor) and size_of(each[0]) == len(chosen)
        )
        return not all(forward.flip(0).nan_to_num().equal(backward.nan_to_num()) for forward, backward in pairs)

    def _samples(self, rows: list[int]) -> Any:
        many = getattr(self.dataset, "__getitems__", None)
        return many(rows) if many and rows else [self.dataset[row] for row in rows]

    def _batch(self, samples: Any) -> Any:
        try:
            if self.collate is default_collate and isinstance(samples[0], Mapping):
                # It would turn each sample's list of tokens into a list of columns.
                samples = [{k: torch.tensor(v) if is_numbers(v) else v for k, v in each.items()} for each in samples]
            return self.collate(samples)
        except (TypeError, RuntimeError) as error:
            if self.collate is not default_collate:
                raise
            raise BenchError(
                f"the samples of {self.name} make no batch ({first_line(error)}). Give a transform that makes tensors "
                "of one size, or a DataLoader with a collate_fn."
            ) from None


@dataclass(frozen=True)
class _Batches(torch_data.Dataset[tuple[Any, bool]]):
    """Each batch has a seed of its own, so a random transform gives the same with any number of workers."""

    make: Callable[[np.ndarray], Any]
    rows: np.ndarray
    size: int
    name: str

    def __len__(self) -> int:
        return -(-len(self.rows) // self.size)

    def __getitem__(self, number: int) -> tuple[Any, bool]:
        with seeded(derive_seed(0, 0, self.name, start := number * self.size)):
            before = _random_state()
            return self.make(self.rows[start : start + self.size]), _random_state() != before


def _random_state() -> Sequence[object]:
    of_torch: Tensor = torch.get_rng_state()
    _, of_numpy, *place = np.random.get_state()
    return of_torch.numpy().tobytes(), np.asarray(of_numpy).tobytes(), place, random.getstate()


def _as_it_is(batch: Any) -> Any:
    return batch


def _resumed(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    yield first
    yield from rest
