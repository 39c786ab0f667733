"""Folds batch norm into the convolution before it, in any module and without changing it.

The module's own `forward` still runs. Its calls of `conv2d` get the folded weights, and `batch_norm` is skipped.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench.core.layer_watch import METADATA, tensors_among

Run = Callable[[Tensor], Tensor]
_SOURCE = "_bench_convolution"


@dataclass(frozen=True, eq=False)
class Fold:
    """A convolution, and the batch norm that alone reads its output. The tensors are the module's own."""

    norm: Sequence[Any]
    """The mean, the variance, the scale, the shift and ε."""
    weight: Tensor
    bias: Tensor | None
    layout: torch.memory_format

    def folded(self) -> tuple[Tensor, Tensor]:
        mean, variance, scale, shift, eps = self.norm
        factor = (variance + eps).rsqrt() * (1 if scale is None else scale)
        bias = ((0 if self.bias is None else self.bias) - mean) * factor + (0 if shift is None else shift)
        return (self.weight * factor.view(-1, 1, 1, 1)).contiguous(memory_format=self.layout), bias


def find_folds(run: Run, x: Tensor) -> list[Fold]:
    with _Convolutions({}) as watch:
        # A scale that is computed for each call is another tensor the second time.
        run(x)
        run(x)
    found = []
    for key, (norm, *others) in watch.readers.items():
        if norm and all(_same(norm, each) for each in others):
            found.append(Fold(norm, *watch.calls[key]))
    return found


class Folded:
    """The folded weights of this moment."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.norms = {_key(each.weight, each.bias): each.norm for each in folds}
        self.weights = {_key(each.weight, each.bias): each.folded() for each in folds}

    def __call__(self, run: Run, x: Tensor) -> Tensor:
        if not self.norms:
            return run(x)
        with _Convolutions(self.weights) as watch:
            result = run(x)
        # On other samples, a module may take a branch that reads the convolution's own output.
        if all(_same(norm, each) for key, norm in self.norms.items() for each in watch.readers[key]):
            return result
        return run(x)


_Key = tuple[int, int]


class _Convolutions(TorchFunctionMode):
    """Runs the convolutions of `weights` folded, and notes what reads the output of each convolution."""

    def __init__(self, weights: Mapping[_Key, tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self.weights = weights
        self.calls: dict[_Key, tuple[Tensor, Tensor | None, torch.memory_format]] = {}
        self.readers: dict[_Key, list[Sequence[Any]]] = defaultdict(list)
        """The arguments of a batch norm with stored statistics, and nothing for any other reader."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for each in () if func in METADATA else tensors_among([*args, *kwargs.values()]):
            if source := getattr(each, _SOURCE, None):
                is_norm = func is nn.functional.batch_norm and each is args[0] and not kwargs["training"]
                self.readers[source].append([*args[1:], *map(kwargs.get, ("weight", "bias", "eps"))] if is_norm else [])
                if is_norm and source in self.weights:
                    return each.view_as(each)
        if func is not torch.conv2d or len(args) < 3 or not isinstance(args[1], nn.Parameter):
            return func(*args, **kwargs)
        x, weight, bias, *rest = args
        key = _key(weight, bias)
        # Weights in the other layout than the maps would be copied at each call, or would change the maps' layout.
        self.calls[key] = weight, bias, torch.contiguous_format if x.is_contiguous() else torch.channels_last
        output = func(x, *self.weights.get(key, (weight, bias)), *rest, **kwargs)
        setattr(output, _SOURCE, key)
        return output


def _key(weight: Tensor, bias: Tensor | None) -> _Key:
    return id(weight), id(bias)


def _same(norm: Sequence[Any], other: Sequence[Any]) -> bool:
    return bool(other) and all(a is b for a, b in zip(norm[:4], other, strict=False)) and norm[4] == other[4]
