"""Lets `net.features(x)` return stored values, where that gives what the network would.

A method is handed a `LazyBatch`, which loads its pixels when anything but `net.features` asks for them. From then on,
or if the method has changed the network, the plain code runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from bench.core.affine import agree
from bench.core.backbone import Backbone
from bench.training.batches import PREDICTION_BATCH, Batches

_METADATA = {Tensor.size, Tensor.dim, Tensor.__len__}
_METADATA |= {getattr(Tensor, name).__get__ for name in ("shape", "ndim", "device", "dtype", "is_cpu", "is_cuda")}
_SPOT_CHECK = 2
_MODE, _VERSION = attrgetter("training"), attrgetter("_version", "requires_grad")


class LazyBatch(Tensor):
    load: Callable[[int], Tensor]
    """Gives that many of its first samples."""
    features: Tensor
    spot_check: bool
    loaded: Tensor | None
    reads: int
    """How often the stored features were used."""

    @staticmethod
    def of(features: Tensor, shape: tuple[int, ...], load: Callable[[int], Tensor], *, spot_check: bool) -> "LazyBatch":
        batch: Any = Tensor._make_wrapper_subclass(
            LazyBatch, (len(features), *shape), dtype=features.dtype, device=features.device
        )
        vars(batch).update(load=load, features=features, spot_check=spot_check, loaded=None, reads=0)
        return batch

    def pixels(self) -> Tensor:
        if self.loaded is None:
            self.loaded = self.load(len(self.features))
        return self.loaded

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _METADATA:
            return super().__torch_function__(func, types, args, kwargs)
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map(lambda each: each.pixels() if isinstance(each, LazyBatch) else each, (args, kwargs))
        return func(*args, **kwargs or {})


@dataclass(frozen=True, eq=False)
class SamplesWithFeatures(Batches):
    features: np.ndarray = field(kw_only=True)

    def batches(self, size: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        shape = self.kind.batch(torch.from_numpy(np.zeros((1, *self.stored.shape[1:]), self.stored.dtype))).shape[1:]
        for start in range(0, len(self), size):
            features = torch.from_numpy(self.features[start : start + size]).flatten(1).to(self.device)
            checks = start == 0 and not self.is_live
            yield LazyBatch.of(features, shape, partial(self._read, start), spot_check=checks)

    def subset(self, rows: np.ndarray) -> Self:
        return replace(super().subset(rows), features=self.features[rows])


def use_stored_features(net: Backbone) -> None:
    vars(net)["features"] = _Features(net)


class _Features:
    def __init__(self, net: Backbone) -> None:
        self.net, self.layers = net, [each for each in net.modules() if each not in (net, net.head)]
        # The state is read for every batch, so what holds it is listed once.
        self.hooks = [each for layer in self.layers for each in (layer._forward_hooks, layer._forward_pre_hooks)]
        parts = (each for layer in self.layers for each in (layer._modules, layer._parameters, layer._buffers))
        self.parts: list[Any] = [each.values() for each in parts]
        self.tensors = [each for each in chain.from_iterable(self.parts) if isinstance(each, Tensor)]
        self.in_memory = [each for each in self.tensors if each.is_cpu or each.is_cuda]
        self.device_type = next(net.parameters()).device.type
        self.unchanged: list[object] | None = self._state()

    def __call__(self, x: Tensor) -> Tensor:
        plain = partial(type(self.net).features, self.net)
        if not isinstance(x, LazyBatch):
            return plain(x)
        if x.loaded is None and not self.net.reference_layers and self._state() == self.unchanged:
            if not x.spot_check or agree(plain(x.load(min(_SPOT_CHECK, len(x)))), x.features[:_SPOT_CHECK], 1e-4):
                x.reads += 1
                return x.features.clone()
            # Some changes leave no trace in `_state`, such as one to a weight's `data`.
            self.unchanged = None
        return plain(x.pixels())

    def _state(self) -> list[object]:
        return [
            *(id(each) for each in self.net._modules.values() if each is not self.net.head),
            *map(_MODE, self.layers),
            *map(len, self.hooks),
            *map(id, chain.from_iterable(self.parts)),
            *map(_VERSION, self.tensors),
            # A copy of a model in memory shares its weights until they are written to, and so any write moves them.
            *map(torch._C._data_address, self.in_memory),  # type: ignore[attr-defined,unused-ignore]
            torch.is_autocast_enabled(self.device_type),
        ]
