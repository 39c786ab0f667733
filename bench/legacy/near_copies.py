"""The near-copies of training samples that a run of format 2 found, after it had split the data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from bench.core.predictions import Predictions

_FEW = 0.01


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

    def removed_from(self, made: Predictions) -> Predictions:
        if not 0 < len(self.rows) < len(self.searched):
            return made
        # Where a large set has few, the unsearched rest is worth more than it flatters.
        rows = self.searched if len(self.rows) > _FEW * len(self.searched) else range(len(made.score))
        kept = np.setdiff1d(rows, self.rows)
        return Predictions(**{name: each[kept] for name, each in vars(made).items() if each is not None})
