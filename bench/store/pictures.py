"""Small sets of images kept beside a result, so that a report can show them without the data."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from bench.core.predictions import Predictions

COUNT = 10
_FILE = "pictures.safetensors"


def save_pictures(folder: Path, pictures: Mapping[str, np.ndarray]) -> None:
    """Each is uint8, N×H×W×C."""
    save_file({name: np.ascontiguousarray(each[:COUNT]) for name, each in pictures.items()}, folder / _FILE)


def load_pictures(folder: Path) -> dict[str, np.ndarray]:
    return load_file(folder / _FILE) if (folder / _FILE).is_file() else {}


def extreme_rows(predictions: Predictions, *, ood: bool) -> dict[str, np.ndarray]:
    """The OOD samples with the lowest scores, or the ID samples with the most uncertainty of each kind."""
    kinds = {kind: getattr(predictions, kind) for kind in ("aleatoric", "epistemic")}
    keys = {"trusted": predictions.score} if ood else {kind: -each for kind, each in kinds.items() if each is not None}
    return {name: np.argsort(key, kind="stable")[:COUNT] for name, key in keys.items()}
