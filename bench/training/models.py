"""Fitted models: a method together with the tensors that are stored for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.core.backbone import Backbone
from bench.core.derived import Basis, Derived, FitData
from bench.core.method import Method
from bench.core.network import Network
from bench.core.prediction import Prediction
from bench.nets.backbones import BACKBONES
from bench.nets.hubs import hub_network
from bench.nets.names import HUBS
from bench.nets.plain import given_backbone, new_backbone
from bench.nets.pooled import Linear
from bench.training.batches import SPILL_BYTES
from bench.training.seeding import Seeds, seed_everything
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.state import load_finished, snapshot
from bench.training.stored_features import with_features


@dataclass(frozen=True)
class TrainedModel:
    method: Method
    net: Backbone

    @property
    def nets(self) -> list[Backbone]:
        return [self.net]

    @property
    def stochastic(self) -> bool:
        return self.method.stochastic

    def predict(self, x: Tensor) -> Prediction:
        return self.method.predict(self.net, x)


@dataclass(frozen=True)
class DerivedModel:
    method: Derived
    basis: Basis

    @property
    def shares_network(self) -> bool:
        """Whether several parents read one and the same network, which then runs once for them all."""
        return len(set(self.nets)) == 1 < len(self.basis.parents)

    @property
    def nets(self) -> list[Backbone]:
        return self.basis.nets

    @property
    def stochastic(self) -> bool:
        return self.method.stochastic or any(getattr(each, "stochastic", False) for each in self.basis.parents)

    def predict(self, x: Tensor) -> Prediction:
        return self.method.predict(self.basis, with_features(self.nets[0], x) if self.shares_network else x)

    def head(self, features: Tensor) -> Tensor:
        return self.method.head(self.basis, features).to(features.dtype)


Model = TrainedModel | DerivedModel
NetworkPlugins = Callable[[str, str], Network]
"""Finds a plugin by its name and code."""


def build_net(spec: ModelSpec, networks: NetworkPlugins, extra_outputs: int = 0, dropout: float = 0.0) -> Backbone:
    """With random weights. On a frozen network it is the head alone, which takes that network's features."""
    outputs = spec.classes + extra_outputs
    return Linear(spec.shape, outputs, dropout) if spec.encoder else _backbone(spec, networks, outputs, dropout)


def build_encoder(encoder: EncoderSpec, networks: NetworkPlugins) -> Backbone:
    """Only its features are of use."""
    return _backbone(encoder, networks, 2, 0.0).eval()


def _backbone(spec: ModelSpec | EncoderSpec, networks: NetworkPlugins, outputs: int, dropout: float) -> Backbone:
    if spec.backbone.startswith(HUBS):
        network: Network = hub_network(spec.backbone, spec.definition, spec.shape[1])
    elif spec.definition:
        network = networks(spec.backbone, spec.definition)
    else:
        return BACKBONES[spec.backbone](spec.shape, outputs, dropout)
    if spec.cut:
        return given_backbone(network, spec.cut, outputs)
    return new_backbone(network, spec.shape[1], outputs, dropout)


def adapted(method: Method, net: Backbone) -> Backbone:
    if not isinstance(result := method.adapt(net), Backbone):
        raise BenchError("`adapt` must return the network. End it with `return net`.")
    return result


def derive_state(method: Derived, basis: Basis, data: FitData, seeds: Seeds) -> dict[str, Tensor]:
    seed_everything(seeds("derive"))
    state = method.derive(basis, data)
    if not isinstance(state, Mapping) or not all(isinstance(each, Tensor) for each in state.values()):
        raise BenchError("`derive` must return a dict of tensors. Wrap a number in `torch.tensor`.")
    # A large tensor is not copied, since it may be a mapped file that is larger than memory.
    large = {name: each.cpu().contiguous() for name, each in state.items() if each.nbytes > SPILL_BYTES}
    return snapshot({name: each for name, each in state.items() if name not in large}) | large


def assemble(
    spec: ModelSpec,
    method_of: Callable[[ModelSpec], Method | Derived],
    networks: NetworkPlugins,
    tensors_of: Callable[[str], Mapping[str, Tensor]],
    device: torch.device,
    made: dict[str, Model] | None = None,
) -> Model:
    """`made` keeps the trained models by their keys, so that parents that derive from one share its network."""
    made = {} if made is None else made
    if spec.key in made:
        return made[spec.key]
    method, tensors = method_of(spec), tensors_of(spec.fit)
    if isinstance(method, Derived):
        parents = [assemble(parent, method_of, networks, tensors_of, device, made) for parent in spec.parents]
        return DerivedModel(method, Basis(parents, spec.classes, {k: v.to(device) for k, v in tensors.items()}))
    net = build_net(spec, networks, method.extra_outputs, method.dropout)
    net = adapted(method, net).to(device)
    load_finished(net, tensors)
    net.eval().requires_grad_(False)
    if net.head._forward_pre_hooks:
        # Weight norm and pruning compute `weight` only when the layer runs.
        net.head(torch.zeros(2, net.head.in_features, device=device))
    return made.setdefault(spec.key, TrainedModel(method, net))


def frozen_net(
    encoder: EncoderSpec, networks: NetworkPlugins, tensors: Mapping[str, Tensor], device: torch.device
) -> Backbone:
    net = build_encoder(encoder, networks)
    net.get_submodule("body").load_state_dict(tensors)
    return net.to(device).requires_grad_(False)
