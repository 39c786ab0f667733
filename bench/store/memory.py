"""A store for results that were not asked to be written anywhere."""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from bench.common.hashing import digest
from bench.common.spill import BUDGET, Spill
from bench.data.info import DataInfo
from bench.data.previews import Previews
from bench.data.sets import SampleSet
from bench.store.folder import Address, Draft, Failure, Store

if TYPE_CHECKING:
    from torch import Tensor

_SET = "set"


@dataclass(frozen=True, eq=False)
class _Array:
    content: np.ndarray
    """Its bytes."""
    dtype: Any
    shape: tuple[int, ...]
    checksum: str = ""

    def as_array(self) -> np.ndarray:
        return self.content.view(self.dtype).reshape(self.shape)

    def as_tensor(self) -> "Tensor":
        import torch

        if not len(self.content):
            return torch.empty(self.shape, dtype=self.dtype)
        # A large one is not copied, since it may be larger than memory.
        content = self.content if len(self.content) > BUDGET else self.content.copy()
        return torch.from_numpy(content).view(self.dtype).reshape(self.shape)


class _Shelf:
    """Holds equal arrays once. Most detectors have their parent's probabilities."""

    def __init__(self, spill: Spill) -> None:
        self.spill = spill
        self._known = WeakValueDictionary[str, np.ndarray]()

    def keep(self, values: np.ndarray, dtype: Any, shape: tuple[int, ...]) -> _Array:
        values = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if (content := self._known.get(checksum := hashlib.sha256(values.data).hexdigest())) is None:
            content = self._known[checksum] = self.spill.joined([values])
        return _Array(content, dtype, shape, checksum)


@dataclass(frozen=True)
class MemoryDraft(Draft):
    shelf: _Shelf
    files: dict[str, Mapping[str, _Array]] = field(default_factory=dict)

    def save_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.files[name] = {key: self.shelf.keep(each, each.dtype, each.shape) for key, each in arrays.items()}

    def save_tensors(self, name: str, tensors: Mapping[str, "Tensor"]) -> None:
        import torch

        def kept(tensor: "Tensor") -> _Array:
            content = tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
            return self.shelf.keep(content, tensor.dtype, tuple(tensor.shape))

        self.files[name] = {key: kept(each) for key, each in tensors.items()}

    def save_set(self, batches: Iterator[np.ndarray], labels: np.ndarray) -> None:
        first = next(batches)
        content = self.shelf.spill.joined(chain([first], batches))
        self.share_set(content.view(first.dtype).reshape(-1, *first.shape[1:]), labels)

    def share_set(self, samples: np.ndarray, labels: np.ndarray) -> None:
        """As `save_set`, for arrays that need no copy."""
        named = {"samples": samples, "labels": labels}.items()
        self.files[_SET] = {key: _Array(each.reshape(-1).view(np.uint8), each.dtype, each.shape) for key, each in named}

    def duplicate(self, name: str, new_name: str) -> None:
        self.files[new_name] = self.files[name]


@dataclass(frozen=True, eq=False)
class _ArraySet(SampleSet):
    arrays: Mapping[str, _Array]

    def samples(self) -> np.ndarray:
        return self.arrays["samples"].as_array()

    def labels(self) -> np.ndarray:
        return self.arrays["labels"].as_array().copy()


@dataclass(frozen=True, eq=False)
class MemoryStore(Store):
    shelf: _Shelf
    results: dict[Address, MemoryDraft] = field(default_factory=dict)
    kept_samples: dict[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    kept_previews: dict[str, Previews] = field(default_factory=dict)
    sample_ids: dict[str, np.ndarray] = field(default_factory=dict)
    """By role."""

    is_lasting = False

    @classmethod
    def new(cls, spill: Spill) -> "MemoryStore":
        return cls(Path(), _Shelf(spill))

    def only(self, addresses: Collection[Address]) -> "MemoryStore":
        """A store that shares those results with this one. What is added to it leaves this one as it is."""
        return replace(self, results={at: each for at, each in self.results.items() if at in addresses})

    def path(self, address: Address) -> Path:
        raise TypeError(f"{address} lies in memory, and has no path")

    def has(self, address: Address) -> bool:
        return address in self.results

    exists = has

    def record(self, address: Address) -> dict[str, Any]:
        return self.results[address].record

    @contextmanager
    def writing(self, address: Address) -> Iterator[MemoryDraft]:
        yield (draft := MemoryDraft(Path(), {}, self.shelf))
        files = {name: digest({key: each.checksum for key, each in file.items()}) for name, file in draft.files.items()}
        draft.record.update(finished=time.time(), files=files)
        self.results[address] = draft

    def copy(self, address: Address, draft: Draft) -> None:
        assert isinstance(draft, MemoryDraft)
        draft.files.update(self.results[address].files)

    def arrays(self, address: Address, name: str) -> dict[str, np.ndarray]:
        return {key: each.as_array().copy() for key, each in self.results[address].files.get(name, {}).items()}

    def tensors(self, address: Address, name: str) -> dict[str, "Tensor"]:
        return {key: each.as_tensor() for key, each in self.results[address].files[name].items()}

    def sample_set(self, address: Address, count: int, kind: str = "numbers") -> SampleSet:
        return _ArraySet(Path(), count, address, self.results[address].files[_SET], kind=kind)

    def samples(self, data_key: str) -> dict[str, np.ndarray]:
        return dict(self.kept_samples.get(data_key, {}))

    def save_samples(self, data_key: str, samples: Mapping[str, np.ndarray]) -> None:
        self.kept_samples[data_key] = samples

    def previews(self, data_key: str) -> Previews:
        return self.kept_previews.get(data_key, {})

    def save_previews(self, data_key: str, previews: Previews) -> None:
        self.kept_previews[data_key] = previews

    def previews_checksum(self, data_key: str) -> str:
        return digest(self.previews(data_key))

    def ids(self, data: DataInfo, role: str) -> np.ndarray | None:
        return self.sample_ids.get(role)

    def damage(self, address: Address) -> str:
        return "" if self.has(address) else f"{address} is gone"

    def failure(self, job_key: str) -> Failure | None:
        return None
