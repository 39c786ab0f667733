"""From a batch to its values and verdicts. `predict` runs this code, and the ONNX graph is traced from it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from bench.core.prediction import Prediction
from bench.data.kinds import InputKind
from bench.shipping.runtime import Runtime
from bench.shipping.verdicts import Thresholds

# Beyond this a standardised value could overflow inside a network.
_LARGEST = 1e6
_MOST_UNCERTAIN = torch.finfo(torch.float32).max


@dataclass(frozen=True)
class Answer:
    """What a model says of one sample. A value that its method lacks is None."""

    file: str | None
    label: str
    probability: float
    aleatoric: float | None
    epistemic: float | None
    score: float
    verdict: str
    """reliable, ambiguous or unknown."""
    probs: tuple[float, ...]
    """In the order of `Classifier.classes`."""
    label_set: tuple[str, ...] | None = None
    """A conformal row's prediction set."""


def answer(runtime: Runtime, x: Tensor, kind: InputKind, limits: Tensor, by: Thresholds) -> dict[str, Tensor]:
    """The fields of the method's `Prediction`, all finite, and each sample's place in `VERDICTS`.

    `x` is a batch as the network takes it. `limits` has the thresholds of unknown and ambiguous in float64, since
    ONNX would round Python's numbers to float32.
    """
    flat = x.flatten(1)
    overflows = (~(flat.abs() < _LARGEST)).any(1)
    is_broken = overflows | kind.out_of_range(flat)
    prediction = runtime.predict(torch.where(x.abs() < _LARGEST, x, 0.0))
    values = {name: each for name, each in vars(prediction).items() if each is not None}
    for name, each in values.items():
        if name != "sets":
            is_finite = each.abs() < math.inf
            is_finite = ~(~is_finite).any(1, keepdim=True) if name == "probs" else is_finite
            values[name] = torch.where(is_finite, each, 1 / each.shape[1] if name == "probs" else _MOST_UNCERTAIN)
            is_broken = is_broken | ~is_finite.flatten()
    if "sets" in values:
        values["sets"] = values["sets"] | overflows[:, None]
    compared = values | {"one_minus_max": one_minus_max(values["probs"])}
    unknown = is_broken | (compared[by.unknown_by].double() > limits[0])
    ambiguous = compared[by.ambiguous_by].double() > limits[1]
    return values | {"verdict": torch.maximum(2 * unknown.long(), ambiguous.long())}


def limits_of(thresholds: Thresholds) -> Tensor:
    return torch.tensor([thresholds.unknown, thresholds.ambiguous], dtype=torch.float64)


def one_minus_max(probs: Tensor) -> Tensor:
    return Prediction.from_members(probs[None]).score
