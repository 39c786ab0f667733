"""The backbones by name."""

from collections.abc import Callable

from bench.core.backbone import Backbone
from bench.core.network import Network
from bench.nets.hubs import hub_network
from bench.nets.lenet import LeNet
from bench.nets.mlp import Linear, Mlp, SkipMlp
from bench.nets.names import HUBS
from bench.nets.plain import new_backbone
from bench.nets.pooled import ResNet18

# Each is built from the image shape (C, H, W), the number of outputs and the dropout rate.
BACKBONES: dict[str, Callable[[tuple[int, int, int], int, float], Backbone]] = {
    "lenet": LeNet,
    "mlp": Mlp,
    "skip-mlp": SkipMlp,
    "linear": Linear,
    "resnet18": ResNet18,
}


NetworkPlugins = Callable[[str, str], Network]
"""Finds a plugin by its name and code."""


def network_named(name: str, definition: str, plugins: NetworkPlugins, size: int) -> Network:
    """`definition` is a plugin's code, or a Hugging Face configuration."""
    return hub_network(name, definition, size) if name.startswith(HUBS) else plugins(name, definition)


def build_backbone(
    name: str, definition: str, plugins: NetworkPlugins, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0
) -> Backbone:
    """With random weights."""
    if definition or name.startswith(HUBS):
        return new_backbone(network_named(name, definition, plugins, shape[1]), shape[1], outputs, dropout)
    return BACKBONES[name](shape, outputs, dropout)
