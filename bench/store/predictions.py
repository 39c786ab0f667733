"""The per-sample predictions that an evaluation stores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from bench.core.errors import BenchError

_FILE = "predictions.safetensors"


@dataclass(frozen=True, eq=False)
class Predictions:
    """float64 arrays for one image set. The labels of OOD images are −1, and a value that a method lacks is None."""

    labels: np.ndarray
    probs: np.ndarray
    score: np.ndarray
    aleatoric: np.ndarray | None = None
    epistemic: np.ndarray | None = None

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in vars(self).items() if array is not None}
        save_file(arrays, folder / _FILE)

    @classmethod
    def load(cls, folder: Path) -> "Predictions":
        try:
            return cls(**load_file(folder / _FILE))
        except (SafetensorError, FileNotFoundError):
            raise BenchError(f"{folder / _FILE} is damaged. Run the grid again to remake it.") from None
