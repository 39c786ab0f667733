"""Sets of samples on a job's device. They stay as they are stored, and a batch is one index and one conversion."""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from bench.data.kinds import InputKind, kind_named
from bench.data.sets import SampleArray, SampleSet, Shape, SomeSamples

T = TypeVar("T")
PREDICTION_BATCH = 256
SPILL_BYTES = 64 << 20
_ENCODED_PIXELS = 1 << 19


class Batches:
    """A set that gives its batches on the device of its `labels`."""

    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def take(self, index: Tensor) -> Tensor:
        raise NotImplementedError

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        raise NotImplementedError

    def subset(self, rows: np.ndarray) -> "Batches":
        raise NotImplementedError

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
        return map(self.take, self.shuffled(0).chunk(-(-len(self) // PREDICTION_BATCH)))

    @torch.no_grad()
    def stream(self, function: Callable[[Tensor], T]) -> Iterator[tuple[T, Tensor]]:
        yield from zip(map(function, self.batches()), self.labels.split(PREDICTION_BATCH), strict=True)

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return _joined(values for values, _ in self.stream(function))


@dataclass(frozen=True, eq=False)
class DeviceSamples(Batches):
    stored: Tensor
    """On the CPU these are the mapped file's own pages."""
    labels: Tensor
    kind: type[InputKind] = InputKind

    @classmethod
    def of(cls, samples: SampleSet, device: torch.device) -> "DeviceSamples":
        stored, labels = (torch.from_numpy(each).to(device) for each in (samples.samples()[:], samples.labels()))
        return cls(stored, labels, kind_named(samples.kind))

    @classmethod
    def made_up(cls, kind: str, shape: Shape, count: int, classes: int, device: torch.device) -> "DeviceSamples":
        examples, rows = kind_named(kind).examples(shape), torch.arange(count)
        return cls(
            torch.from_numpy(examples)[rows % len(examples)].to(device), (rows % classes).to(device), kind_named(kind)
        )

    def take(self, index: Tensor) -> Tensor:
        return self.kind.batch(self.stored.index_select(0, index))

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        return map(self.kind.batch, self.stored.split(size))

    def subset(self, rows: np.ndarray) -> "DeviceSamples":
        return replace(self, stored=self.stored[torch.from_numpy(rows)], labels=self.labels[torch.from_numpy(rows)])


@dataclass(frozen=True, eq=False)
class HostSamples(Batches):
    """The samples stay where they are, perhaps in image files, and each batch is moved when it is needed."""

    stored: SampleArray
    labels: Tensor
    kind: type[InputKind] = field(default=InputKind, kw_only=True)

    @classmethod
    def of(cls, samples: SampleSet, device: torch.device) -> "HostSamples":
        return cls(samples.samples(), torch.from_numpy(samples.labels()).to(device), kind=kind_named(samples.kind))

    def take(self, index: Tensor) -> Tensor:
        return self.inputs(index.cpu().numpy())

    def subset(self, rows: np.ndarray) -> "HostSamples":
        return replace(self, stored=SomeSamples(self.stored, rows), labels=self.labels[torch.from_numpy(rows)])

    def inputs(self, rows: np.ndarray | slice) -> Tensor:
        return self.kind.batch(torch.from_numpy(self.stored[rows]).to(self.device))

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        # The next batch is decoded while this one is computed.
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self.inputs, slice(size))
            for start in range(size, len(self), size):
                x, ahead = ahead.result(), pool.submit(self.inputs, slice(start, start + size))
                yield x
            yield ahead.result()


@dataclass(frozen=True)
class TrainingData:
    """All that the trainer is given. It holds no test sample."""

    train: Batches
    val: Batches | None
    val_ood: Batches | None


def side_by_side(members: Sequence[Tensor], sizes: Sequence[int]) -> Sequence[Tensor]:
    """Cuts each member's rows into batches of these sizes, and joins the members' batches of each step."""
    if len(members) == 1:
        return members[0].split(list(sizes))
    places = torch.arange(len(members) * sum(sizes)).view(len(members), -1).split(list(sizes), 1)
    joined = torch.cat(list(members))[torch.cat([each.flatten() for each in places]).to(members[0].device)]
    return joined.split([len(members) * size for size in sizes])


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
