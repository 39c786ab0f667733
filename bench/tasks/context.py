"""What a task is given in its worker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import numpy as np
import torch

from bench.data.sets import AnySet, GeneratedSet, SetPart
from bench.plugins.loading import PluginFiles
from bench.store.checkpoint import CheckpointFile
from bench.store.folder import Address, Draft, Store
from bench.tasks.loader import Loader
from bench.training.batches import Batches, DeviceSamples
from bench.training.devices import has_room_for
from bench.training.stored_features import SamplesWithFeatures

THREADS = 1
"""Each job's threads, whatever the number of workers: a sum's rounding depends on how it is divided."""


@dataclass(frozen=True)
class Context:
    store: Store
    device: torch.device
    files: PluginFiles
    provenance: Mapping[str, object]
    on_epoch: Callable[[dict[str, float]], None]
    warn: Callable[[str], None]
    accelerator: torch.device | None = None
    """Apple's MPS, for the bodies of deep networks."""
    clock: Callable[[], float] = perf_counter
    """Results record their time by this."""

    def loader(self) -> Loader:
        return Loader(self.store, self.files, self.device)

    def batches(self, samples: AnySet, features: Address | None = None) -> Batches:
        """With `features`, a network that uses stored features takes them from that address."""
        if isinstance(samples, SetPart):
            return self.batches(samples.whole, features).subset(samples.rows)
        if isinstance(samples, GeneratedSet):
            samples = self.store.sample_set(samples.address, samples.count, samples.kind).encoded_by(samples.encoding)
        on_host = Batches.of(samples, self.device)
        if features:
            stored = self.store.sample_set(features, samples.count).samples()[:]
            has_moments = self.store.record(features).get("moments", False)
            return SamplesWithFeatures(**vars(on_host), features=stored, has_moments=has_moments)
        fits = isinstance(on_host.stored, np.ndarray) and has_room_for(on_host.stored.nbytes, self.device)
        return DeviceSamples.of(samples, self.device) if fits else on_host

    @contextmanager
    def writing(self, address: Address) -> Iterator[Draft]:
        """A draft whose record also says where it was made, and how long the block took."""
        start = self.clock()
        with self.store.writing(address) as draft:
            yield draft
            seconds = draft.record.get("seconds", 0.0) + self.clock() - start
            draft.record.update(seconds=seconds, provenance=dict(self.provenance))

    @contextmanager
    def resuming(self, address: Address) -> Iterator[tuple[Draft, CheckpointFile]]:
        """As `writing`, with the checkpoint of any earlier attempt."""
        checkpoint = CheckpointFile(self.store, address, self.warn, self.clock)
        with self.writing(address) as draft:
            yield draft, checkpoint
            draft.record["seconds"] = checkpoint.earlier_seconds
        checkpoint.discard()


class Task(Protocol):
    def run(self, context: Context) -> None: ...
