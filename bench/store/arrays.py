"""The arrays that spare a report and an export the data set: predictions, a few pictures, and a few samples."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save, save_file

from bench.common.errors import BenchError
from bench.common.files import atomic_file
from bench.core.predictions import Predictions
from bench.data import splits
from bench.data.sets import SampleSet
from bench.store.folder import Store

PREDICTIONS_FILE = "predictions.safetensors"
PICTURES = 10
_PICTURES_FILE = "pictures.safetensors"
_MOST, _MOST_BYTES = 1000, 4 << 20


def save_predictions(folder: Path, predictions: Predictions) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in vars(predictions).items() if array is not None}
    save_file(arrays, folder / PREDICTIONS_FILE)


def load_predictions(folder: Path) -> Predictions:
    try:
        return Predictions(**load_file(folder / PREDICTIONS_FILE))
    except (SafetensorError, FileNotFoundError):
        raise BenchError(f"{folder / PREDICTIONS_FILE} is damaged. Run the grid again to remake it.") from None


def save_pictures(folder: Path, pictures: Mapping[str, np.ndarray]) -> None:
    """Each is uint8, N×H×W×C."""
    save_file({name: np.ascontiguousarray(each[:PICTURES]) for name, each in pictures.items()}, folder / _PICTURES_FILE)


def load_pictures(folder: Path) -> dict[str, np.ndarray]:
    return load_file(folder / _PICTURES_FILE) if (folder / _PICTURES_FILE).is_file() else {}


def extreme_rows(predictions: Predictions, *, ood: bool) -> dict[str, np.ndarray]:
    """The OOD samples with the lowest scores, or the ID samples with the most uncertainty of each kind."""
    kinds = {kind: getattr(predictions, kind) for kind in ("aleatoric", "epistemic")}
    keys = {"trusted": predictions.score} if ood else {kind: -each for kind, each in kinds.items() if each is not None}
    return {name: np.argsort(key, kind="stable")[:PICTURES] for name, key in keys.items()}


def of_validation(validation: SampleSet) -> dict[str, np.ndarray]:
    """Some of its `inputs`, and their `rows`."""
    inputs = validation.samples()
    rows = splits.cut(np.arange(validation.count), min(_MOST, max(8, _MOST_BYTES // inputs[:1].nbytes)))
    return {"rows": rows, "inputs": np.ascontiguousarray(inputs[rows])}


def save_samples(store: Store, data_key: str, samples: Mapping[str, np.ndarray]) -> None:
    with atomic_file(_path(store, data_key)) as draft:
        draft.write_bytes(save(dict(samples)))


def load_samples(store: Store, data_key: str) -> dict[str, np.ndarray]:
    """Empty where the folder has none; the next run writes them."""
    try:
        return load_file(_path(store, data_key))
    except (SafetensorError, FileNotFoundError):
        return {}


def _path(store: Store, data_key: str) -> Path:
    return store.path(f"samples/{data_key}.safetensors")
