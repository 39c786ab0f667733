"""A few samples of each version of the data, so that a report and an export need no data set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from bench.common.files import atomic_file
from bench.data import splits
from bench.data.sets import SampleSet
from bench.store.folder import Store

_MOST, _MOST_BYTES = 1000, 4 << 20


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
