"""Runs a prediction over a set of samples, and holds it to the contract."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BenchError, type_of
from bench.common.hashing import derive_seed
from bench.core.prediction import Prediction
from bench.core.predictions import Predictions
from bench.data.sets import array_digest
from bench.nets.names import SMALL
from bench.training.batches import LARGEST_BATCH, PREDICTION_BATCH, Batches
from bench.training.spec import ModelSpec

_REQUIRED = ("probs", "score")


def prediction_seed(seed: int, fingerprint: str) -> int:
    return derive_seed(seed, 0, "predict", fingerprint)


def sample_seed(seed: int, sample: np.ndarray) -> int:
    """An exported stochastic method answers each sample under this, so that the answer depends on nothing else."""
    return derive_seed(seed, 0, array_digest(sample))


def prediction_batch(model: ModelSpec, device: torch.device) -> int:
    """On a GPU, a small network's time is that of its launches."""
    return LARGEST_BATCH if device.type != "cpu" and model.backbone in SMALL else PREDICTION_BATCH


@torch.no_grad()
def predict_set(
    predict: Callable[[Tensor], Prediction], samples: Batches, classes: int, batch_size: int = PREDICTION_BATCH
) -> Predictions:
    # Small results that are kept from each batch would split the freed blocks, and memory would grow by gigabytes.
    joined: dict[str, Tensor] = {}
    start = 0
    for x in samples.batches(batch_size):
        fields = _fields(predict(x), len(x), classes)
        joined = joined or {name: each.new_empty(len(samples.labels), *each.shape[1:]) for name, each in fields.items()}
        for name, values in joined.items():
            values[start : start + len(x)] = fields[name]
        start += len(x)
    joined = {name: values.double().cpu() for name, values in joined.items()}
    for name, values in joined.items():
        if not values.isfinite().all():
            raise BenchError(
                f"the prediction's `{name}` is not finite. Look for an overflow or a division by zero, and for a "
                "trained method lower `lr`."
            )
    if joined["probs"].min() < 0 or (joined["probs"].sum(1) - 1).abs().max() > 1e-3:
        raise BenchError("the prediction's `probs` do not sum to one. Build it with `Prediction.from_logits`.")
    arrays = {name: (values > 0 if name == "sets" else values).numpy() for name, values in joined.items()}
    return Predictions(samples.labels.cpu().numpy(), **arrays)


def _fields(prediction: Prediction, count: int, classes: int) -> dict[str, Tensor]:
    if not isinstance(prediction, Prediction):
        raise BenchError(
            f"`predict` returned a {type(prediction).__name__}. Return a Prediction, as from `Prediction.from_logits`."
        )
    fields = {name: values for name, values in vars(prediction).items() if values is not None or name in _REQUIRED}
    for name, values in fields.items():
        if not isinstance(values, Tensor):
            raise BenchError(f"the prediction's `{name}` is {type_of(values)}. Return a torch tensor.")
        expected = (count, classes) if name in ("probs", "sets") else (count,)
        if tuple(values.shape) != expected:
            raise BenchError(f"the prediction's `{name}` has shape {tuple(values.shape)}; it must be {expected}.")
    return fields
