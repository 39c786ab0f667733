"""The near-copies of training samples that a run of format 2 found, after it had split the data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


@dataclass(frozen=True, eq=False)
class NearCopies:
    """Of one set, from the closest."""

    searched: np.ndarray
    """The rows that were looked at."""
    rows: np.ndarray
    originals: np.ndarray
    """For each of `rows`, its row in the training set."""
    pictures: np.ndarray | None = None
    """uint8, N×2×H×W×C: a few of them, each with its training image."""

    @classmethod
    def load(cls, folder: Path, role: str) -> "NearCopies":
        return cls(**load_file(folder / f"{role}.safetensors"))
