"""What a task is given in its worker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Protocol

import numpy as np
import torch

from bench.data.sets import ImageSet
from bench.store.checkpoint import CheckpointFile
from bench.store.folder import Address, Draft, Store
from bench.tasks.loader import Loader
from bench.training.devices import has_room_for
from bench.training.images import Batches, DeviceImages, HostImages
from bench.training.stored_features import ImagesWithFeatures

THREADS = 1
"""Each job's threads, whatever the number of workers: a sum's rounding depends on how it is divided."""


@dataclass(frozen=True)
class GeneratedSet:
    """An image set that a job writes to the run folder."""

    address: Address
    count: int

    @property
    def fingerprint(self) -> str:
        return self.address


AnySet = ImageSet | GeneratedSet


@dataclass(frozen=True)
class Context:
    store: Store
    device: torch.device
    files: Mapping[str, Path]
    """The file of each method and network, by `file_key`."""
    provenance: Mapping[str, object]
    on_epoch: Callable[[dict[str, float]], None]
    warn: Callable[[str], None]
    accelerator: torch.device | None = None
    """Apple's MPS, for the bodies of deep networks."""
    stack: int = 1
    """The results that are made together, and so share the time."""

    def loader(self) -> Loader:
        return Loader(self.store, self.files, self.device)

    def images(self, images: AnySet, features: Address | None = None) -> Batches:
        """With `features`, a network that uses stored features takes them from that address."""
        if isinstance(images, GeneratedSet):
            images = ImageSet(self.store.path(images.address), images.count, images.fingerprint)
        if features:
            stored = ImageSet(self.store.path(features), images.count, features).images()[:]
            return ImagesWithFeatures(images.images(), HostImages.of(images, self.device).labels, stored)
        pixels = images.images()
        fits = isinstance(pixels, np.ndarray) and has_room_for(pixels.nbytes, self.device)
        return (DeviceImages if fits else HostImages).of(images, self.device)

    @contextmanager
    def writing(self, address: Address) -> Iterator[Draft]:
        """A draft whose record also says where it was made, and how long the block took."""
        start = perf_counter()
        with self.store.writing(address) as draft:
            yield draft
            stacked = {"stack": self.stack} if self.stack > 1 else {}
            seconds = draft.record.get("seconds", 0.0) + perf_counter() - start
            draft.record.update(seconds=seconds / self.stack, provenance={**self.provenance, **stacked})

    @contextmanager
    def resuming(self, address: Address) -> Iterator[tuple[Draft, CheckpointFile]]:
        """As `writing`, with the checkpoint of any earlier attempt."""
        checkpoint = CheckpointFile(self.store, address, self.warn)
        with self.writing(address) as draft:
            yield draft, checkpoint
            draft.record["seconds"] = checkpoint.earlier_seconds
        checkpoint.discard()


class Task(Protocol):
    def run(self, context: Context) -> None: ...
