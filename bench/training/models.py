"""Fitted models: a method together with the tensors that a run folder holds for it."""

from collections.abc import Mapping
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
from bench.core.spec import ModelSpec
from bench.nets.registry import BACKBONES
from bench.store.folder import Store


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
    return BACKBONES[spec.backbone](spec.shape, spec.classes + method.extra_outputs, method.dropout)


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that safetensors can store, and that further training leaves alone."""
    return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def derive_state(method: Derived, basis: Basis, data: FitData) -> dict[str, Tensor]:
    state = method.derive(basis, data)
    if not isinstance(state, Mapping) or not all(isinstance(each, Tensor) for each in state.values()):
        raise BenchError("`derive` must return a dict of tensors. Wrap a number in `torch.tensor`.")
    return snapshot(state)


def tensor_file(selection: str) -> str:
    return f"{selection}.safetensors"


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

    def basis(self, spec: ModelSpec, selection: str, state: Mapping[str, Tensor]) -> Basis:
        return Basis([self.model(parent, selection) for parent in spec.parents], spec.classes, state)

    def model(self, spec: ModelSpec, selection: str) -> Model:
        method = self.method(spec)
        tensors = load_file(self.store.path(spec.fit) / tensor_file(selection), device=str(self.device))
        if isinstance(method, Derived):
            return DerivedModel(method, self.basis(spec, selection, tensors))
        net = build_net(spec, method).to(self.device)
        net.load_state_dict(tensors)
        return TrainedModel(method, net.eval().requires_grad_(False))
