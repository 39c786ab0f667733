"""Sets of samples on a job's device. They stay as they are stored, and a batch is one index and one conversion."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from bench.data.kinds import InputKind, kind_named
from bench.data.sets import SampleSet, Shape, SomeSamples

T = TypeVar("T")
PREDICTION_BATCH = 256
SPILL_BYTES = 64 << 20
_ENCODED_PIXELS = 1 << 19


@dataclass(frozen=True, eq=False)
class Batches:
    """A set that gives its batches on the device of its `labels`. Each is moved there when it is needed."""

    stored: Any
    """An array, or what reads one from image files."""
    labels: Tensor
    kind: type[InputKind] = InputKind
    is_live: bool = False
    """As `SampleSet.is_live`. A user's loader may not be safe in another thread."""

    @classmethod
    def of(cls, samples: SampleSet, device: torch.device) -> Self:
        labels = torch.from_numpy(samples.labels()).to(device)
        return cls(samples.samples(), labels, kind_named(samples.kind), samples.is_live)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def shape(self) -> torch.Size:
        """One sample's, as a network takes it."""
        return self.take(self.labels.new_zeros(1)).shape[1:]

    def from_host(self, stored: np.ndarray) -> Tensor:
        return self.kind.batch(torch.from_numpy(stored).to(self.device))

    def take(self, index: Tensor) -> Tensor:
        return self.from_host(self.stored[index.cpu().numpy()])

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        if self.is_live:
            yield from (self._read(start, size) for start in range(0, max(1, len(self)), size))
            return
        # The next batch is decoded while this one is computed.
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self._read, 0, size)
            for start in range(size, len(self), size):
                x, ahead = ahead.result(), pool.submit(self._read, start, size)
                yield x
            yield ahead.result()

    def _read(self, start: int, count: int) -> Tensor:
        return self.from_host(self.stored[start : start + count])

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, stored=SomeSamples(self.stored, rows), labels=self.labels[torch.from_numpy(rows)])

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
        return map(self.take, self.shuffled(0).chunk(max(1, -(-len(self) // PREDICTION_BATCH))))

    @torch.no_grad()
    def stream(self, function: Callable[[Tensor], T]) -> Iterator[tuple[T, Tensor]]:
        yield from zip(map(function, self.batches()), self.labels.split(PREDICTION_BATCH), strict=True)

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
        return self.kind.batch(self.stored.index_select(0, index))

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        return map(self.kind.batch, self.stored.split(size))

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, stored=self.stored[torch.from_numpy(rows)], labels=self.labels[torch.from_numpy(rows)])


@dataclass(frozen=True)
class TrainingData:
    """All that the trainer is given. It holds no test sample."""

    train: Batches
    val: Batches | None
    val_ood: Batches | None


def encode(body: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A frozen network's features as N×D×1×1. Large images go a few at a time, which bounds the memory."""
    # A split would tie an exported graph to the size of the batch that it was traced on.
    parts = [x] if torch.compiler.is_exporting() else x.split(max(1, _ENCODED_PIXELS // x[0, 0].numel()))
    return torch.cat([body(part) for part in parts])[:, :, None, None]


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
