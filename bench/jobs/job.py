"""A job: a task for one process, with what it needs, what it makes, and how much work it is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Protocol

import torch

from bench.core.keys import digest
from bench.core.spec import EncoderSpec, ModelSpec
from bench.data.sets import ImageSet
from bench.store.checkpoint import Checkpoint
from bench.store.folder import Address, Draft, Store
from bench.training.images import DeviceImages
from bench.training.models import Loader

THREADS = 1
"""Each job's threads, whatever the number of workers: a sum's rounding depends on how it is divided."""


@dataclass(frozen=True)
class MadeSet:
    """An image set that a job writes to the run folder."""

    address: Address
    count: int

    @property
    def fingerprint(self) -> str:
        return self.address


AnySet = ImageSet | MadeSet


@dataclass(frozen=True)
class Context:
    """What a task is given in its worker."""

    store: Store
    device: torch.device
    files: Mapping[str, Path]
    """The plugin file of each method."""
    provenance: Mapping[str, object]
    on_epoch: Callable[[dict[str, float]], None]
    warn: Callable[[str], None]

    def loader(self) -> Loader:
        return Loader(self.store, self.files, self.device)

    def images(self, images: AnySet) -> DeviceImages:
        if isinstance(images, MadeSet):
            images = ImageSet(self.store.path(images.address), images.count, images.fingerprint)
        return DeviceImages.of(images, self.device)

    @contextmanager
    def writing(self, address: Address) -> Iterator[Draft]:
        """A draft whose record also says where it was made, and how long the block took."""
        start = perf_counter()
        with self.store.writing(address) as draft:
            yield draft
            seconds = draft.record.get("seconds", 0.0) + perf_counter() - start
            draft.record.update(seconds=seconds, provenance=self.provenance)

    @contextmanager
    def resuming(self, address: Address) -> Iterator[tuple[Draft, Checkpoint]]:
        """As `writing`, with the checkpoint of any earlier attempt."""
        checkpoint = Checkpoint(self.store, address, self.warn)
        with self.writing(address) as draft:
            yield draft, checkpoint
            draft.record["seconds"] = checkpoint.earlier_seconds
        checkpoint.discard()


class Task(Protocol):
    def run(self, context: Context) -> None: ...


@dataclass(frozen=True)
class NetWork:
    """Images to put through a trained method: `activity` is step, validate or predict."""

    activity: str
    images: int
    model: ModelSpec
    batch_size: int

    @property
    def subject(self) -> str:
        model = self.model
        return digest(model.method, model.params, model.backbone, model.shape, model.classes, self.batch_size)


@dataclass(frozen=True)
class GanWork:
    """Images to put through a GAN: `activity` is step or generate."""

    activity: str
    images: int
    shape: tuple[int, int, int]
    classes: int
    width: int
    batch_size: int

    @property
    def subject(self) -> str:
        return digest(self.shape, self.classes, self.width, self.batch_size)


@dataclass(frozen=True)
class EncodeWork:
    """Images to put through a frozen network."""

    activity: str
    images: int
    encoder: EncoderSpec

    @property
    def subject(self) -> str:
        return digest(self.encoder.weights)


Work = NetWork | GanWork | EncodeWork


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    task: Task
    outputs: Sequence[Address]
    needs: Sequence["Job"] = ()
    work: Sequence[Work] = ()
    epochs: int = 0
    other_seconds: float = 0.0
    """A guess at the time of what is not in `work`."""

    @cached_property
    def key(self) -> str:
        return digest(self.outputs)
