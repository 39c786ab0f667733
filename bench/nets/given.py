"""Builds a network with its given weights: those of the user's file, or the published ones."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from bench.common.errors import BenchError, first_line
from bench.core.network import Network
from bench.nets.fitting import fit_weights, load_weights
from bench.nets.hubs import HubNetwork


@dataclass(frozen=True)
class Loaded:
    module: nn.Module
    outputs: int
    """What `build` takes to make such a module."""
    remarks: tuple[str, ...] = ()


def from_file(network: Network, name: str, file: Path, key: str, outputs: int | None = None) -> Loaded:
    """Without `outputs`, the module gets as many as the file has."""
    module = _built(network, count := outputs or 2)
    fitted, two = fit_weights(file, key, module), module.state_dict()
    other = {at: each.shape for at, each in fitted.tensors.items() if at in two and each.shape != two[at].shape}
    if other and not outputs:
        # The head is what changes its shape with the number of outputs.
        three = _built(network, 3).state_dict()
        sizes = (size for at in other for size in zip(two[at].shape, three[at].shape, other[at], strict=False))
        count = next((max(1, 2 + (stored - low) // (high - low)) for low, high, stored in sizes if low != high), 2)
        module = _built(network, count)
    load_weights(module, fitted.tensors, file, name)
    return Loaded(module, count, fitted.remarks)


def published(network: HubNetwork, name: str) -> Loaded:
    try:
        module = network.published()
    except (OSError, ValueError, RuntimeError) as error:
        raise BenchError(
            f"the weights of {name} could not be fetched ({first_line(error)}). Check the connection, set "
            "HF_HOME or TORCH_HOME to a cache that has them, or give a file with --weights."
        ) from error
    return Loaded(module, network.classes or 2, network.remarks)


def _built(network: Network, outputs: int) -> nn.Module:
    if not isinstance(module := network.build(outputs), nn.Module):
        raise BenchError(f"`build` of {network.name} must return a torch.nn.Module, not {type(module).__name__}.")
    return module
