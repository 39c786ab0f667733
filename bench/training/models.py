"""Fitted models: a method together with the tensors that are stored for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from bench.core.backbone import Backbone
from bench.core.derived import Basis, Derived, FitData
from bench.core.errors import BenchError
from bench.core.loading import classes_in, code_of
from bench.core.method import Method
from bench.core.parameters import instantiate
from bench.core.prediction import Prediction
from bench.core.spec import EncoderSpec, ModelSpec
from bench.nets.pretrained import PretrainedBody
from bench.nets.registry import build_backbone
from bench.store.folder import Address, Store
from bench.training.state import snapshot

PRETRAINED_FILE = "body.safetensors"


@dataclass(frozen=True)
class TrainedModel:
    method: Method
    net: Backbone

    @property
    def nets(self) -> list[Backbone]:
        return [self.net]

    def predict(self, x: Tensor) -> Prediction:
        return self.method.predict(self.net, x)


@dataclass(frozen=True)
class DerivedModel:
    method: Derived
    basis: Basis

    @property
    def nets(self) -> list[Backbone]:
        return self.basis.nets

    def predict(self, x: Tensor) -> Prediction:
        return self.method.predict(self.basis, x)


Model = TrainedModel | DerivedModel


def build_net(spec: ModelSpec, method: Method) -> Backbone:
    return build_backbone(spec, spec.classes + method.extra_outputs, method.dropout)


def derive_state(method: Derived, basis: Basis, data: FitData) -> dict[str, Tensor]:
    state = method.derive(basis, data)
    if not isinstance(state, Mapping) or not all(isinstance(each, Tensor) for each in state.values()):
        raise BenchError("`derive` must return a dict of tensors. Wrap a number in `torch.tensor`.")
    return snapshot(state)


def tensor_file(selection: str) -> str:
    return f"{selection}.safetensors"


def assemble(
    spec: ModelSpec,
    method_of: Callable[[ModelSpec], Method | Derived],
    tensors_of: Callable[[Address], Mapping[str, Tensor]],
    device: torch.device,
) -> Model:
    method, tensors = method_of(spec), tensors_of(spec.fit)
    if isinstance(method, Derived):
        parents = [assemble(parent, method_of, tensors_of, device) for parent in spec.parents]
        return DerivedModel(method, Basis(parents, spec.classes, {k: v.to(device) for k, v in tensors.items()}))
    net = build_net(spec, method).to(device)
    net.load_state_dict(tensors)
    return TrainedModel(method, net.eval().requires_grad_(False))


def frozen_body(encoder: EncoderSpec, tensors: Mapping[str, Tensor], device: torch.device) -> PretrainedBody:
    body = PretrainedBody(encoder.backbone, encoder.shape[1])
    body.load_state_dict(tensors)
    return body.to(device).eval().requires_grad_(False)


class Loader:
    """Builds models from a run folder, and from the plugin files of their methods."""

    def __init__(self, store: Store, files: Mapping[str, Path], device: torch.device) -> None:
        self.store, self.files, self.device = store, files, device
        self._plugins: dict[str, type] = {}

    def method(self, spec: ModelSpec) -> Method | Derived:
        if spec.method not in self._plugins:
            file = self.files[spec.method]
            named = [each for each in classes_in(file) if vars(each).get("name") == spec.method]
            if not named or code_of(named[0]) != spec.code:
                raise BenchError(f"{file} has been edited since this job was planned. Run the grid again.")
            self._plugins[spec.method] = named[0]
        return instantiate(self._plugins[spec.method], spec.params)

    def basis(self, spec: ModelSpec, selection: str) -> Basis:
        return Basis([self.model(parent, selection) for parent in spec.parents], spec.classes)

    def model(self, spec: ModelSpec, selection: str) -> Model:
        file = tensor_file(selection)
        return assemble(spec, self.method, lambda fit: load_file(self.store.path(fit) / file), self.device)

    def pretrained(self, address: Address) -> dict[str, Tensor]:
        return load_file(self.store.path(address) / PRETRAINED_FILE)

    def encoder(self, encoder: EncoderSpec) -> PretrainedBody:
        return frozen_body(encoder, self.pretrained(encoder.weights), self.device)
