"""A user's set of samples as a source of batches: each sample once, and in the same order every time."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, IterableDataset, default_collate

from bench.common.errors import BenchError, type_of
from bench.common.hashing import derive_seed
from bench.live.datasets import Collated, classes_of, files_of, sampled_rows
from bench.live.inputs import is_array, rows_of, size_of
from bench.training.seeding import seeded

_ARRAY_BATCH, _DATASET_BATCH = 256, 64
_END = object()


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
        reorders = isinstance(self.batches_from, Collated) and self.batches_from.reorders(self.rows)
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
        return Source(name, loader, classes=classes_of(dataset))
    options = ("num_workers", "worker_init_fn", "multiprocessing_context", "prefetch_factor", "timeout")
    workers = {each: getattr(loader, each) for each in options if loader.num_workers}
    with seeded(0):
        rows, size = sampled_rows(loader.batch_sampler, dataset, name)
    return _of_dataset(dataset, name, rows, size, loader.collate_fn, workers)


def _of_dataset(
    dataset: Any, name: str, rows: np.ndarray, size: int, collate: Callable[..., Any], workers: Mapping[str, Any]
) -> Source:
    files, make = files_of(dataset), Collated(dataset, collate, name)
    ids = rows if files is None else files[rows]
    paths = frozenset(() if files is None else map(os.path.abspath, ids))
    return IndexedSource(
        name, make, len(rows), ids, classes_of(dataset), paths, rows=rows, batch_size=size, workers=workers
    )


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
