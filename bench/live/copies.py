"""Copies of a user's module, so that nothing that is done to them reaches the original."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import CellType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from bench.common.errors import BenchError, first_line

M = TypeVar("M", bound=nn.Module)


def unwrapped(module: nn.Module) -> nn.Module:
    """A compiled or a parallel module hides its layers' calls."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(inner) if (inner := dict(module.named_children()).get("_orig_mod")) is not None else module


def detached_copy(module: M, device: torch.device | None) -> M:
    """In eval mode and in float32. Without a device, each tensor stays where it lies."""

    def copied(tensor: Tensor) -> Tensor:
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(device or tensor.device, dtype, copy=True)

    try:
        made = _copy(module, copied)
    except (TypeError, RuntimeError, ValueError) as error:
        raise BenchError(
            f"the model is left as it is and a copy is run, but it cannot be copied ({first_line(error)}). Give the "
            "module inside it that has the layers."
        ) from None
    # A scripted module copies its own tensors.
    return made.to(device).float().eval()


def cheap_copy(module: M) -> M:
    """It shares the weights' memory until either side writes to them."""
    return _copy(module, lambda tensor: tensor._lazy_clone() if tensor.is_cpu or tensor.is_cuda else tensor.clone())


@contextmanager
def never_called(original: nn.Module) -> Iterator[None]:
    """A copy still calls the original's layers if a function of its own holds on to them."""

    def refuse(*_: object) -> None:
        raise BenchError(
            "a copy of the model still calls the original's layers, as after `model.forward = lambda …`. Write that "
            "function as the `forward` of a module that wraps the model."
        )

    with ExitStack() as hooks:
        for layer in (each for each in original.modules() if not isinstance(each, torch.jit.ScriptModule)):
            hooks.enter_context(layer.register_forward_pre_hook(refuse))
        yield


def _copy(module: M, copied: Callable[[Tensor], Tensor]) -> M:
    # deepcopy takes what is in its memo as the copy. It would also refuse the `weight` that weight norm computes.
    others = (each for layer in module.modules() for each in vars(layer).values() if isinstance(each, Tensor))
    memo: dict[int, Any] = {id(each): copied(each) for each in (*module.buffers(), *others)}
    memo |= {id(each): nn.Parameter(copied(each.detach()), requires_grad=False) for each in module.parameters()}
    made = copy.deepcopy(module, memo)
    for layer in (each for each in made.modules() if not isinstance(each, torch.jit.ScriptModule)):
        owners: list[dict[Any, Any]] = [vars(layer), layer._forward_hooks, layer._forward_pre_hooks]
        for owner in owners:
            owner.update({key: _rebound(each, memo) for key, each in owner.items() if isinstance(each, FunctionType)})
    return made


def _rebound(function: FunctionType, copies: Mapping[int, Any]) -> FunctionType:
    """deepcopy leaves functions alone, so a hook that writes to `self` would write to the original."""
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            is_copied = isinstance(cell.cell_contents, nn.Module) and id(cell.cell_contents) in copies
            cell = CellType(copies[id(cell.cell_contents)]) if is_copied else cell
        cells.append(cell)
    made = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, tuple(cells))
    made.__kwdefaults__ = function.__kwdefaults__
    vars(made).update(vars(function))
    return made
