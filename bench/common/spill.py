"""Keeps arrays in memory up to a budget, and the rest in files that are mapped and already deleted."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError

BUDGET = 32 << 20
# A mapping takes whole pages, and a process can have only so many.
_SMALLEST = 32 << 10


class Spill:
    def __init__(self) -> None:
        self._room = BUDGET

    def joined(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        """A copy of the parts as flat bytes. They are taken one at a time."""
        held, rest = bytearray(), (np.ascontiguousarray(each).reshape(-1).view(np.uint8).data for each in parts)
        for part in rest:
            if len(held) + len(part) > max(self._room, _SMALLEST):
                return _mapped(chain([held, part], rest))
            held += part
        self._room -= len(held)
        return np.frombuffer(held, np.uint8)


def _mapped(parts: Iterable[bytearray | memoryview]) -> np.ndarray:
    # Unlike `mmap`, PyTorch keeps no file descriptor open, of which a process has few.
    import torch

    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
        with (path := Path(folder, "values")).open("wb", buffering=0) as file:
            for part in parts:
                try:
                    while len(part):
                        part = memoryview(part)[file.write(part) :]
                except OSError as error:
                    raise BenchError(
                        f"large arrays go to {path.parents[1]}, which cannot take them ({error.strerror}). Free some "
                        "space, or set TMPDIR to another folder."
                    ) from None
        return torch.from_file(str(path), shared=False, size=path.stat().st_size, dtype=torch.uint8).numpy()
