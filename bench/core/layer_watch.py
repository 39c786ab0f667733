"""Sees the convolutions and activations of a forward pass. Hooks cannot, since many of them are not modules."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

from torch import Tensor
from torch.overrides import TorchFunctionMode

# `nn.ReLU6` calls hardtanh.
_ACTIVATIONS = {"relu", "relu6", "hardtanh", "leaky_relu", "prelu", "elu", "selu", "gelu", "silu", "mish", "hardswish"}
METADATA = {Tensor.size, Tensor.dim, Tensor.__len__}
METADATA |= {getattr(Tensor, name).__get__ for name in ("shape", "ndim", "device", "dtype", "is_cpu", "is_cuda")}
"""What can be asked of a tensor without reading its values."""


class LayerWatch(TorchFunctionMode):
    """Calls `see(maps, is_activation)` on each N×C×H×W output that comes from `x`, before anything overwrites it."""

    def __init__(self, x: Tensor, see: Callable[[Tensor, bool], None]) -> None:
        super().__init__()
        self.see, self.count = see, x.shape[0]
        self.rows: int | None = None
        # A layer may also convolve its own weights, as a spectral norm does, and that gives no map of the image.
        self.from_x = WeakValueDictionary({id(x): x})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        if any(id(each) in self.from_x for each in tensors_among([*args, *(kwargs or {}).values()])):
            name = getattr(func, "__name__", "").strip("_")
            self.from_x.update({id(each): each for each in tensors_among([args[0] if name == "setitem" else output])})
            if (name == "conv2d" or name in _ACTIVATIONS) and output.ndim == 4:
                self._offer(output, name != "conv2d")
        return output

    def _offer(self, maps: Tensor, is_activation: bool) -> None:
        # Transformer blocks put the channels last, or cut the images into a larger batch of windows.
        if is_activation and maps.shape[2] != maps.shape[3]:
            return
        self.rows = maps.shape[0] if self.rows is None else self.rows
        if maps.shape[0] == self.rows:
            self.see(maps[: self.count], is_activation)


def tensors_among(values: Iterable[object]) -> list[Tensor]:
    parts = (part for each in values for part in (each if isinstance(each, list | tuple) else [each]))
    return [each for each in parts if isinstance(each, Tensor)]
