"""Networks and optimisers as plain named tensors, which is how checkpoints, fits and exports hold them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

Groups = Mapping[str, Mapping[str, Tensor]]
Parts = Mapping[str, nn.Module | Optimizer]


def flattened(groups: Groups, separator: str) -> dict[str, Tensor]:
    """No group's name may hold the separator."""
    return {f"{group}{separator}{name}": each for group, named in groups.items() for name, each in named.items()}


def regrouped(tensors: Mapping[str, Tensor], separator: str) -> dict[str, dict[str, Tensor]]:
    """A group that was empty does not come back."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition(separator)
        groups.setdefault(group, {})[name] = tensor
    return groups


@dataclass(frozen=True)
class State:
    groups: Groups
    """Named sets of tensors, such as a network's and its optimiser's."""
    notes: Mapping[str, Any]


class Checkpoint(Protocol):
    def read(self) -> State | None: ...

    def offer(self, state: Callable[[], State]) -> None:
        """Called after each epoch; saves the state if it is time to."""


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that safetensors can store, and that further training leaves alone."""
    return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def load_finished(net: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """`load_state_dict`, where an empty buffer takes the shape and the type that the method gave it."""
    for name, buffer in net.named_buffers():
        if not buffer.numel() and name in tensors:
            owner, _, field = name.rpartition(".")
            net.get_submodule(owner).register_buffer(
                field, buffer.new_empty(tensors[name].shape, dtype=tensors[name].dtype)
            )
    net.load_state_dict(tensors)


def capture(parts: Parts) -> dict[str, dict[str, Tensor]]:
    return {name: snapshot(_flat(part)) for name, part in parts.items()}


def restore(parts: Parts, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
    for name, part in parts.items():
        if isinstance(part, nn.Module):
            load_finished(part, groups[name])
            continue
        parameters = [each for group in part.param_groups for each in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in groups[name].items():
            index, _, field = key.partition(".")
            like = parameters[int(index)]
            # Fused Adam walks the memory of a parameter and of its moments side by side, so their layouts must agree.
            moment = like.detach().clone().copy_(tensor) if field != "step" else tensor
            state.setdefault(int(index), {})[field] = moment
        part.load_state_dict(part.state_dict() | {"state": state})


def _flat(part: nn.Module | Optimizer) -> Mapping[str, Tensor]:
    if isinstance(part, nn.Module):
        return part.state_dict()
    return {f"{index}.{name}": v for index, state in part.state_dict()["state"].items() for name, v in state.items()}
