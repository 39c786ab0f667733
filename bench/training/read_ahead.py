"""Brings batches from the host to a device. For a GPU, files are decoded on all cores while it computes."""

import math
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from bench.common.errors import BenchError
from bench.data.image_lists import ImageFiles
from bench.data.sets import SampleArray

Read = Callable[[Any, Any], np.ndarray]
"""From a set's samples and a request, such as the numbers of some rows, to a batch as the set stores it."""
# A decoder has up to three batches in shared memory, which several jobs use and which a container may keep tiny.
_BATCHES_FOR_A_DECODER = 16


def read_ahead(
    stored: SampleArray, requests: Sequence[Any], device: torch.device, read: Read = getitem, decoders: int = 0
) -> Iterator[Tensor]:
    """`decoders` are processes, since threads would keep the one that feeds the device waiting for Python's lock."""
    if decoders:
        assert isinstance(stored, ImageFiles)
        stored = replace(stored, in_threads=False)
    loader = DataLoader(
        _Requests(stored, requests, read),
        batch_size=None,
        num_workers=decoders,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if decoders and sys.platform == "linux" else None,
        # It would otherwise draw its workers' seed from the generator that methods use.
        generator=torch.Generator(),
    )
    for batch in loader:
        if isinstance(batch, BenchError):
            raise batch
        yield batch.to(device, non_blocking=device.type == "cuda")


def decoders_for(stored: SampleArray, batches: int, batch_size: int, device: torch.device) -> int:
    """A card's share of the cores. On a CPU they all have jobs of their own."""
    if device.type == "cpu" or not isinstance(stored, ImageFiles) or batches < 2:
        return 0
    count = min(batches, math.ceil(joblib.cpu_count() / max(1, torch.cuda.device_count())))
    if sys.platform != "linux":
        return count
    needed = _BATCHES_FOR_A_DECODER * batch_size * math.prod(stored.shape[1:])
    fitting = shutil.disk_usage("/dev/shm").free // needed
    # Threads need no shared memory, and are faster than half as many processes.
    return min(count, fitting) if 2 * fitting > count else 0


@dataclass(frozen=True, eq=False)
class _Requests(Dataset[np.ndarray | BenchError]):
    stored: SampleArray
    requests: Sequence[Any]
    read: Read

    def __len__(self) -> int:
        return len(self.requests)

    def __getitem__(self, number: int) -> np.ndarray | BenchError:
        try:
            return self.read(self.stored, self.requests[number])
        except BenchError as error:
            # The loader would put a traceback into its message.
            return error
