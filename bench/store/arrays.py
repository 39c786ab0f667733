"""The arrays that spare a report and an export the data set: predictions, a few pictures, and a few samples."""

from collections.abc import Mapping

import numpy as np

from bench.common.errors import BenchError
from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.data import splits
from bench.data.kinds import kind_named
from bench.data.sets import SampleSet
from bench.store.folder import Address, Draft, Store

PREDICTIONS_FILE = "predictions.safetensors"
PICTURES = 10
PICTURES_FILE = "pictures.safetensors"
_MOST, _MOST_BYTES = 1000, 4 << 20


def save_predictions(draft: Draft, predictions: Predictions) -> None:
    draft.save_arrays(PREDICTIONS_FILE, {name: each for name, each in vars(predictions).items() if each is not None})


def load_predictions(store: Store, address: Address) -> Predictions:
    if not (arrays := store.arrays(address, PREDICTIONS_FILE)):
        raise BenchError(f"{store.path(address) / PREDICTIONS_FILE} is damaged. Run the grid again to remake it.")
    return Predictions(**arrays)


def save_pictures(draft: Draft, pictures: Mapping[str, np.ndarray]) -> None:
    """Each is uint8, N×H×W×C."""
    draft.save_arrays(PICTURES_FILE, {name: each[:PICTURES] for name, each in pictures.items()})


def extreme_rows(predictions: Predictions, *, ood: bool) -> dict[str, np.ndarray]:
    """The OOD samples with the lowest scores, or the ID samples with the most uncertainty of each kind."""
    kinds = {kind: getattr(predictions, kind) for kind in ("aleatoric", "epistemic")}
    keys = {"trusted": predictions.score} if ood else {kind: -each for kind, each in kinds.items() if each is not None}
    return {name: np.argsort(key, kind="stable")[:PICTURES] for name, key in keys.items()}


def pictures_of(predictions: Predictions, samples: SampleSet, role: Role) -> dict[str, np.ndarray]:
    """Those of a test set's `extreme_rows`, if its samples can be shown."""
    extremes = extreme_rows(predictions, ood=role.is_ood) if role.stage == Role.TEST and not role.shift else {}
    shown = {name: kind_named(samples.kind).preview(samples.samples()[rows]) for name, rows in extremes.items()}
    return {name: each for name, each in shown.items() if each is not None}


def of_validation(validation: SampleSet) -> dict[str, np.ndarray]:
    """Some of its `inputs`, and their `rows`."""
    inputs = validation.samples()
    rows = splits.cut(np.arange(validation.count), min(_MOST, max(8, _MOST_BYTES // inputs[:1].nbytes)))
    return {"rows": rows, "inputs": np.ascontiguousarray(inputs[rows])}
