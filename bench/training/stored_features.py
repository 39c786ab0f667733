"""Lets `net.features(x)` and `net.channel_moments(x)` return stored values, where that gives what the network would.

A method is handed a `LazyBatch`, which loads its pixels when anything but those two asks for them. From then on, or if
the method has changed the network, the network runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from bench.core.affine import agree
from bench.core.backbone import Backbone
from bench.core.layer_watch import METADATA
from bench.training.batches import PREDICTION_BATCH, Batches
from bench.training.fast_pass import FastPass, modes_in_force

_SPOT_CHECK = 2
_MODE, _VERSION, _VALUES = attrgetter("training"), attrgetter("_version", "requires_grad"), methodcaller("values")


class LazyBatch(Tensor):
    load: Callable[[int], Tensor]
    """Gives that many of its first samples."""
    features: Tensor
    has_moments: bool = False
    """Whether each row of `features` goes on with the channels' moments."""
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

    def first(self) -> Tensor:
        return self.load(min(_SPOT_CHECK, len(self.features)))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in METADATA:
            return super().__torch_function__(func, types, args, kwargs)
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map(lambda each: each.pixels() if isinstance(each, LazyBatch) else each, (args, kwargs))
        return func(*args, **kwargs or {})


@dataclass(frozen=True, eq=False)
class SamplesWithFeatures(Batches):
    features: np.ndarray = field(kw_only=True)
    has_moments: bool = field(default=False, kw_only=True)

    def batches(self, most: int = PREDICTION_BATCH) -> Iterator[Tensor]:
        shape = self.from_host(np.zeros((1, *self.stored.shape[1:]), self.stored.dtype)).shape[1:]
        for start in range(0, len(self), size := self.batch_size(most)):
            features = torch.from_numpy(self.features[start : start + size]).flatten(1).to(self.device)
            checks = start == 0 and not self.is_live
            batch = LazyBatch.of(features, shape, partial(self._read, start), spot_check=checks)
            batch.has_moments = self.has_moments
            yield batch

    def subset(self, rows: np.ndarray | slice) -> Self:
        return replace(super().subset(rows), features=self.features[rows])

    def _read(self, start: int, count: int) -> Tensor:
        return self.from_host(self.stored[start : start + count])


def with_moments(net: Any, x: Tensor) -> Tensor:
    """The rows that are stored for `channel_moments`."""
    return _as_rows(*Backbone.channel_moments(net, x))


def use_stored_features(net: Backbone, *, fast: bool = False) -> None:
    """With `fast`, features that are not stored come from a `FastPass`."""
    stored = _Stored(net, fast=fast)
    vars(net).update(features=stored.features, channel_moments=stored.channel_moments)


def with_features(net: Backbone, x: Tensor) -> Tensor:
    """`x` as a batch whose features are known. An ONNX graph has no such batch, and its runtime merges the passes."""
    if torch.compiler.is_exporting() or not isinstance(x, Tensor):
        return x
    if "features" not in vars(net):
        use_stored_features(net)
    return LazyBatch.of(net.features(x), tuple(x.shape[1:]), lambda count: x[:count], spot_check=False)


def _as_rows(moments: dict[str, Tensor], features: Tensor) -> Tensor:
    return torch.cat([features, *(each.flatten(1) for each in moments.values())], 1)


def plain_features(net: Any, x: Tensor) -> Tensor:
    return type(net).features(net, x)


class _Stored:
    def __init__(self, net: Backbone, *, fast: bool) -> None:
        self.net, self.layers = net, [each for each in net.modules() if each not in (net, net.head)]
        # The state is read for every batch, so what holds it is listed once.
        self.hooks = [each for layer in self.layers for each in (layer._forward_hooks, layer._forward_pre_hooks)]
        self.parts = [each for layer in self.layers for each in (layer._modules, layer._parameters, layer._buffers)]
        self.tensors = [each for each in chain.from_iterable(map(_VALUES, self.parts)) if isinstance(each, Tensor)]
        self.in_memory = [each for each in self.tensors if each.is_cpu or each.is_cuda]
        self.device_type = next(net.parameters()).device.type
        self.unchanged: list[object] | None = self._state()
        self.fast = FastPass(net, plain_features, may_inspect=True) if fast else None
        self.widths: dict[str, int] | None = None
        """Of each layer's moments."""

    def features(self, x: Tensor) -> Tensor:
        if isinstance(x, LazyBatch) and self._may_use(x):
            if x.has_moments:
                return self.channel_moments(x)[1]
            if not x.spot_check or self._confirms(plain_features(self.net, x.first()), x.features):
                x.reads += 1
                return x.features.clone()
        x = x.pixels() if isinstance(x, LazyBatch) else x
        return self.fast(x) if self.fast and self._is_unchanged() else plain_features(self.net, x)

    def channel_moments(self, x: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        if isinstance(x, LazyBatch) and x.has_moments and self._may_use(x):
            if x.spot_check or self.widths is None:
                moments, features = Backbone.channel_moments(self.net, x.first())
                self.widths = {name: each[0].numel() for name, each in moments.items()}
                self._confirms(_as_rows(moments, features), x.features)
            if self.unchanged:
                widths = list(self.widths.values())
                features, *rest = map(Tensor.clone, x.features.split([x.features.shape[1] - sum(widths), *widths], 1))
                return dict(zip(self.widths, (each.unflatten(1, (2, -1)) for each in rest), strict=True)), features
        return Backbone.channel_moments(self.net, x)

    def _may_use(self, x: LazyBatch) -> bool:
        return x.loaded is None and self._is_unchanged()

    def _confirms(self, computed: Tensor, stored: Tensor) -> bool:
        """Some changes leave no trace in `_state`, such as one to a weight's `data`."""
        if not agree(computed, stored[:_SPOT_CHECK], 1e-4):
            self.unchanged = None
        return self.unchanged is not None

    def _is_unchanged(self) -> bool:
        return not (self.net.reference_layers or torch.compiler.is_exporting()) and self._state() == self.unchanged

    def _state(self) -> list[object]:
        return [
            *(id(each) for each in self.net._modules.values() if each is not self.net.head),
            *map(_MODE, self.layers),
            *map(len, self.hooks),
            *map(id, chain.from_iterable(map(_VALUES, self.parts))),
            *map(_VERSION, self.tensors),
            # A copy of a model in memory shares its weights until they are written to, and so any write moves them.
            *map(torch._C._data_address, self.in_memory),  # type: ignore[attr-defined,unused-ignore]
            modes_in_force(self.device_type),
        ]
