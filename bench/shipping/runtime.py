"""An exported model in memory, from a batch to its verdicts. `predict` runs this, and ONNX traces it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.core.derived import Derived
from bench.core.method import Method
from bench.core.network import Network
from bench.core.parameters import instantiate
from bench.core.prediction import Prediction
from bench.data.kinds import InputKind
from bench.legacy.plugins import as_stored
from bench.plugins.registry import LoadedPlugin, Registry
from bench.shipping.verdicts import Thresholds
from bench.training.fast_pass import FastPass
from bench.training.models import Model, assemble, frozen_net
from bench.training.seeding import seeded
from bench.training.spec import ModelSpec
from bench.training.state import Groups
from bench.training.stored_features import use_stored_features

_MOST_UNCERTAIN = torch.finfo(torch.float32).max


@dataclass(frozen=True)
class Runtime:
    model: Model
    encoder: FastPass | None
    encoded: Callable[[Tensor], Tensor] | None
    """The `encoding` of its kind of input."""

    @classmethod
    def of(
        cls, spec: ModelSpec, kind: InputKind, groups: Groups, registry: Registry, device: torch.device
    ) -> "Runtime":
        """Plugins are found by name among those that are installed or given; the spec brings no code."""

        def plugin(what: str, name: str, known: Mapping[str, LoadedPlugin[Any]]) -> Any:
            if name not in known:
                raise BenchError(
                    f"this model needs the {what} {name!r}, which is not loaded. An export holds no code: "
                    f"give that {what}'s file with --plugins, or in Python its class with plugins=."
                )
            return known[name].plugin

        def method_of(each: ModelSpec) -> Method | Derived:
            return instantiate(as_stored(plugin("method", each.method, registry.methods), each.code), each.params)

        def network(name: str, _code: str) -> Network:
            return plugin("network", name, registry.networks)()

        # Making a network draws its first weights, which must not move the caller's random numbers on.
        with seeded(0):
            frozen = spec.encoder
            encoder = frozen_net(frozen, network, groups.get(frozen.weights, {}), device) if frozen else None
            model = assemble(spec, method_of, network, lambda fit: groups.get(fit, {}), device)
        for net in model.nets if spec.is_deep else ():
            use_stored_features(net, fast=True)
        body = FastPass(encoder.get_submodule("body")) if encoder else None
        return cls(model, body, kind.encoding.on(device) if kind.encoding else None)

    def predict(self, x: Tensor) -> Prediction:
        x = self.encoded(x) if self.encoded else x
        return self.model.predict(self.encoder(x)[:, :, None, None] if self.encoder else x)

    @torch.no_grad()
    def outputs(self, x: Tensor) -> Mapping[str, Tensor]:
        with seeded(0):
            return {
                name: each.detach().double().cpu() for name, each in vars(self.predict(x)).items() if each is not None
            }


def differing(got: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> list[str]:
    """The outputs that differ by more than another CPU or library would explain."""
    return [
        name
        for name, values in expected.items()
        if name not in got or got[name].shape != values.shape or not torch.allclose(got[name], values, 1e-3, 1e-4)
    ]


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
    id: str | None = None
    true_label: str | None = None
    group: str | None = None
    """These three are its cells in the columns of `--id`, `--target` and `--group`, if its table has those."""
    text: str | None = None
    reason: str | None = None
    """For a table's row, the cell that makes it unknown, if one does."""


def answer(runtime: Runtime, x: Tensor, kind: InputKind, limits: Tensor, by: Thresholds) -> dict[str, Tensor]:
    """The fields of the method's `Prediction`, all finite, and each sample's place in `VERDICTS`.

    `x` is a batch as the network takes it. `limits` has the thresholds of unknown and ambiguous in float64, since
    ONNX would round Python's numbers to float32.
    """
    flat = x.flatten(1)
    overflows = (~(flat.abs() < kind.largest_value)).any(1)
    is_broken = overflows | kind.out_of_range(flat)
    prediction = runtime.predict(torch.where(x.abs() < kind.largest_value, x, 0.0))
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
