"""A second device without hardware. It computes on the CPU, refuses mixed devices as CUDA does, and counts its work.

Installing it changes the whole process for good. It rests on PyTorch's private API, all of which stays in this file.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils import _foreach_utils, backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME = "sim"
_FACTORIES = (
    *("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"),
    *("linspace", "logspace", "eye", "eye.m"),
)
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# The host must wait for these, since it needs their values or their results' sizes.
_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", "_unique2", "unique_dim"}
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh"}


class MixedDevices(RuntimeError):
    pass


@dataclass
class Usage:
    """Each is counted by the operation's name."""

    operations: Counter[str] = field(default_factory=Counter)
    """Without views and allocations, which launch nothing."""
    reads: Counter[str] = field(default_factory=Counter)
    uploads: Counter[str] = field(default_factory=Counter)
    types: Counter[str] = field(default_factory=Counter)
    """The dtypes of the tensors that were made on it."""
    calls: Counter[str] = field(default_factory=Counter)
    """Each operation with its shapes and its Python numbers, which is what a CUDA graph would fix."""


_usage = Usage()


def is_supported() -> bool:
    return hasattr(backend_registration, "_setup_privateuseone_for_python_backend")


@cache
def install() -> torch.device:
    backend_registration._setup_privateuseone_for_python_backend(NAME)
    # Autograd would run the backward pass in a thread of the device's own.
    torch.autograd.set_multithreading_enabled(False)
    cast(Any, _foreach_utils)._foreach_supported_types.append(OnDevice)
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        _library().impl(
            name, partial(_create, getattr(getattr(torch.ops.aten, packet), overload or "default")), "PrivateUse1"
        )
    _library().impl("_copy_from", _copy, "PrivateUse1")
    return torch.device(NAME, 0)


@contextmanager
def counting() -> Iterator[Usage]:
    global _usage
    outer, _usage = _usage, Usage()
    try:
        yield _usage
    finally:
        _usage = outer


class OnDevice(Tensor):
    held: Tensor
    __torch_function__: Any = torch._C._disabled_torch_function_impl

    def __new__(cls, inner: Tensor) -> "OnDevice":
        wrapper: Any = Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=torch.device(NAME, 0)
        )
        wrapper.held = inner
        _usage.types[str(inner.dtype)] += 1
        return wrapper

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"{self.held} on {NAME}"

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise MixedDevices("a tensor on the device cannot become a NumPy array; call `.cpu()` first")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        target = kwargs.get("device") or (args[0].device if name == "copy_" else None)
        to_host = target is not None and target.type == "cpu"
        _note(func, name, args, kwargs, to_host=to_host)
        inner_args, inner_kwargs = tree_map(_unwrapped, (args, kwargs))
        result = func(*inner_args, **inner_kwargs)
        if to_host:
            return result
        wrapped = tree_map(lambda each: cls(each) if isinstance(each, Tensor) else each, result)
        return wrapped if result is None else return_and_correct_aliasing(func, args, kwargs, wrapped)


def _note(func: Any, name: str, args: Any, kwargs: Any, *, to_host: bool) -> None:
    """Counts the operation, and refuses it if it mixes devices. A single number, an index or a copy may cross."""
    indices = [each for each in args[1] if each is not None] if name in _INDEXING else []
    on_host = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor) and each.is_cpu]
    crossing = [each for each in on_host if each.ndim or (each is args[0] and func._schema.is_mutable)]
    if name != "copy_" and any(all(each is not index for index in indices) for each in crossing):
        raise MixedDevices(f"`{name}` was given tensors on two devices, the CPU and a simulated GPU")
    if name in _READS or (to_host and name in ("_to_copy", "copy_")) or any(i.dtype == torch.bool for i in indices):
        _usage.reads[name] += 1
    elif crossing:
        _usage.uploads[name] += 1
    if not func.is_view and name not in _FREE:
        _usage.operations[name] += 1
        _usage.calls[f"{name}{[getattr(each, 'shape', each) for each in tree_leaves((args, kwargs))]}"] += 1


def _unwrapped(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.held if isinstance(value, OnDevice) else value


def _copy(source: Tensor, target: Tensor, _non_blocking: bool = False) -> Tensor:
    """`torch.tensor` comes this way, past `__torch_dispatch__`."""
    _usage.uploads["tensor"] += 1
    _unwrapped(target).copy_(_unwrapped(source))
    return target


def _create(func: Any, *args: Any, **kwargs: Any) -> OnDevice:
    return OnDevice(func(*args, **kwargs | {"device": torch.device("cpu")}))


@cache
def _library() -> torch.library.Library:
    """Its kernels last only as long as it does."""
    return torch.library.Library("aten", "IMPL")
