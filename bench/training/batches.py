"""Sets of samples on a job's device. They stay as they are stored, and a batch is one index and one conversion."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import getitem
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from bench.data.image_lists import ImageFiles
from bench.data.kinds import InputKind, kind_named
from bench.data.sets import SampleSet, Shape, SomeSamples
from bench.training.devices import batch_that_fits
from bench.training.read_ahead import Read, decoders_for, read_ahead

T = TypeVar("T")
PREDICTION_BATCH = 256
LARGEST_BATCH = 8 * PREDICTION_BATCH
"""For a GPU, which on small networks or images would otherwise wait for the launches of its kernels."""
SPILL_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class Batches:
    """A set that gives its batches on the device of its `labels`. Each is moved there when it is needed."""

    stored: Any
    """An array, or what reads one from image files."""
    labels: Tensor
    kind: type[InputKind] = InputKind
    is_live: bool = False
    """As `SampleSet.is_live`."""
    encoded: Callable[[Tensor], Tensor] | None = None
    """The set's `encoding`, on the device."""

    @classmethod
    def of(cls, samples: SampleSet, device: torch.device) -> Self:
        labels = torch.from_numpy(samples.labels()).to(device)
        encoded = samples.encoding.on(device) if samples.encoding else None
        return cls(samples.samples(), labels, kind_named(samples.kind), samples.is_live, encoded)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def shape(self) -> torch.Size:
        """One sample's, as a network takes it."""
        return self.take(self.labels.new_zeros(1)).shape[1:]

    def batch(self, stored: Tensor) -> Tensor:
        x = self.kind.batch(stored)
        return self.encoded(x) if self.encoded else x

    def from_host(self, stored: np.ndarray) -> Tensor:
        return self.batch(torch.from_numpy(stored).to(self.device))

    def take(self, index: Tensor) -> Tensor:
        return self.from_host(self.stored[index.cpu().numpy()])

    def take_each(self, index: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        return self.read_each([rows.numpy() for rows in index.cpu().split(sizes)], sizes[0])

    def read_each(self, requests: Sequence[Any], size: int, read: Read = getitem) -> Iterator[Tensor]:
        """A batch of about `size` for each request, read ahead of its use."""
        decoders = decoders_for(self.stored, len(requests), size, self.device)
        return map(self.batch, read_ahead(self.stored, requests, self.device, read, decoders))

    def batch_size(self, most: int) -> int:
        return batch_that_fits(most, math.prod(self.stored.shape[1:3]), self.device)

    def batches(self, most: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        """In their order. The batches are smaller than `most` where a GPU lacks the memory."""
        size = self.batch_size(most)
        return self.read_each([slice(start, start + size) for start in range(0, max(1, len(self)), size)], size)

    def subset(self, rows: np.ndarray | slice) -> Self:
        rows = np.arange(len(self))[rows]
        is_files = isinstance(self.stored, ImageFiles)
        stored = replace(self.stored, names=self.stored.names[rows]) if is_files else SomeSamples(self.stored, rows)
        return replace(self, stored=stored, labels=self.labels[torch.from_numpy(rows)])

    def shuffled(self, seed: int) -> Tensor:
        """A permutation that is the same on every device."""
        return torch.randperm(len(self), generator=torch.Generator().manual_seed(seed)).to(self.device)

    def balanced(self, seed: int) -> Tensor:
        """As many rows, drawn with replacement so that each class is as likely."""
        labels, random = self.labels.cpu(), torch.Generator().manual_seed(seed)
        ends = (1 / labels.bincount().double())[labels].cumsum(0)
        draws = torch.rand(len(self), generator=random, dtype=torch.float64) * ends[-1]
        return torch.searchsorted(ends, draws).to(self.device)

    def mixed_batches(self) -> Iterator[Tensor]:
        order = self.shuffled(0)
        return self.take_each(order, list(map(len, order.chunk(max(1, -(-len(self) // PREDICTION_BATCH))))))

    @torch.no_grad()
    def stream(self, function: Callable[[Tensor], T]) -> Iterator[tuple[T, Tensor]]:
        start = 0
        for x in self.batches():
            labels, start = self.labels[start : start + len(x)], start + len(x)
            yield function(x), labels

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return _joined(values for values, _ in self.stream(function))


class DeviceSamples(Batches):
    """A set that lies on the device. On the CPU, `stored` is then the mapped file's own pages."""

    @classmethod
    def of(cls, samples: SampleSet, device: torch.device) -> Self:
        on_host = super().of(samples, device)
        return replace(on_host, stored=torch.from_numpy(on_host.stored[:]).to(device))

    @classmethod
    def made_up(cls, kind: str, shape: Shape, count: int, classes: int, device: torch.device) -> Self:
        examples, rows = kind_named(kind).examples(shape), torch.arange(count)
        return cls(
            torch.from_numpy(examples)[rows % len(examples)].to(device), (rows % classes).to(device), kind_named(kind)
        )

    def take(self, index: Tensor) -> Tensor:
        return self.batch(self.stored.index_select(0, index))

    def take_each(self, index: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        return map(self.take, index.split(sizes))

    def batches(self, most: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        return map(self.batch, self.stored.split(self.batch_size(most)))

    def subset(self, rows: np.ndarray | slice) -> Self:
        index = rows if isinstance(rows, slice) else torch.from_numpy(rows)
        return replace(self, stored=self.stored[index], labels=self.labels[index])


@dataclass(frozen=True)
class TrainingData:
    """All that the trainer is given. It holds no test sample."""

    train: Batches
    val: Batches | None
    val_ood: Batches | None


def to_pixels(x: Tensor) -> np.ndarray:
    return (x * 255).round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()


def _joined(parts: Iterator[Tensor]) -> Tensor:
    """`torch.cat`. On a CPU a large result goes to a mapped temporary file, so it costs no memory of the job's own."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        if (size := size + part.nbytes) > SPILL_BYTES and part.is_cpu:
            with tempfile.TemporaryFile() as file:
                for each in chain(held, parts):
                    file.write(each.detach().contiguous().view(torch.uint8).numpy().data)
                file.flush()
                return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=part.dtype).view(-1, *part.shape[1:])
    return torch.cat(held)
