"""What a PyTorch data set and its sampler say of their samples, and how those become batches."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data as torch_data
from torch.utils._pytree import tree_leaves
from torch.utils.data import ConcatDataset, Subset, default_collate

from bench.common.errors import BenchError, first_line
from bench.live.inputs import is_numbers, parts_of, size_of
from bench.training.seeding import seeded

_TRIED = 8
MIXED: Mapping[str, int] = {"": -1}
"""The classes of a concatenation whose members number theirs differently."""


def sampled_rows(batch_sampler: Any, dataset: Any, name: str) -> tuple[np.ndarray, int]:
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


def files_of(dataset: Any) -> np.ndarray | None:
    """Those of torchvision's `ImageFolder`, and of what is made like it."""
    if isinstance(dataset, Subset):
        files = files_of(dataset.dataset)
        return None if files is None else files[np.asarray(dataset.indices, int)]
    if isinstance(dataset, ConcatDataset):
        parts = [each for each in map(files_of, dataset.datasets) if each is not None]
        return np.concatenate(parts) if len(parts) == len(dataset.datasets) else None
    samples = getattr(dataset, "samples", None)
    if not hasattr(dataset, "root") or not isinstance(samples, list) or not 0 < len(samples) == len(dataset):
        return None
    is_listing = isinstance(samples[0], tuple | list) and isinstance(samples[0][0], str | PathLike)
    return np.array([str(each[0]) for each in samples], object) if is_listing else None


def classes_of(dataset: Any) -> Mapping[str, int]:
    if isinstance(dataset, Subset):
        return classes_of(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        first, *others = map(classes_of, dataset.datasets)
        return first if all(each == first for each in others) else MIXED if first and all(others) else {}
    known = {} if getattr(dataset, "target_transform", None) else getattr(dataset, "class_to_idx", {})
    return {str(key): int(label) for key, label in known.items()}


@dataclass(frozen=True)
class Collated:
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
