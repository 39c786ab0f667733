"""The two parts of a user's module: the body that gives the features, and the head."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bench.core.backbone import ending_early
from bench.core.network import Network
from bench.nets.cut import Cut


class Body(nn.Module):
    """Images in [0, 1], grey or coloured, to features. It takes the head out of `net`, which then stops there."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, network: Network, cut: Cut, remarks: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.net, self.cut, self.bgr = net, cut, getattr(network, "bgr", False)
        self.remarks = remarks
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(getattr(network, name), dtype=torch.float32).view(-1, 1, 1))
        stop_at_head(net, cut)

    def normalised(self, x: Tensor) -> Tensor:
        x = ((x.flip(1) if self.bgr else x) - self.mean) / self.std
        return x.contiguous() if self.cut.contiguous else x

    def forward(self, x: Tensor) -> Tensor:
        count = x.shape[0]
        # A graph is traced once for every size of batch, so it always pads.
        pads = self.cut.pads and (torch.compiler.is_exporting() or count == 1)
        features = features_at(self.net, self.normalised(torch.cat([x, x[:1]]) if pads else x), self.cut)
        # A hook may have made several versions of the batch, as RankFeat's does.
        return features.reshape(-1, count + 1, features.shape[1])[:, :count].flatten(0, 1) if pads else features


class Head(nn.Module):
    """A layer of any kind, and the constant map from its outputs to one logit for each class."""

    def __init__(self, layer: nn.Module, shape: tuple[int, ...], mix: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.layer, self.shape, self.mix, self.shift = layer, shape, nn.Buffer(mix), nn.Buffer(shift)
        self.in_features, self.out_features = math.prod(shape), len(shift)

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.layer(features.reshape(-1, *self.shape)).reshape(*features.shape[:-1], self.mix.shape[1])
        return nn.functional.linear(outputs, self.mix, self.shift)


def stop_at_head(net: nn.Module, cut: Cut) -> None:
    if cut.layer:
        head = net.get_submodule(cut.layer)
        for name in [name for name, each in net.named_modules(remove_duplicate=False) if each is head]:
            net.set_submodule(name, nn.Identity() if cut.picks else _Stop(head))


def features_at(net: nn.Module, x: object, cut: Cut) -> Tensor:
    """N×D, from a module that stops at its head."""
    try:
        with ending_early():
            features = tensors_in(net(x))[cut.output]
    except _Reached as reached:
        (features,) = reached.args
    features, width = pooled(features) if cut.pools else features, math.prod(cut.shape)
    # A method may have widened the layers.
    return features.reshape(-1, max(width, features.shape[-1]) if features.ndim == 2 else width)


def tensors_in(output: object) -> list[Tensor]:
    return [tensor for _, tensor in named_tensors_in(output)]


def named_tensors_in(output: object, path: tuple[str, ...] = ()) -> list[tuple[str, Tensor]]:
    """What a module returns, each with its key, field or place. If a part is called `logits`, it is the only one.

    A stored `Cut` counts places in this list, so its order must stay.
    """
    if isinstance(output, Tensor):
        return [(".".join(path), output)]
    logits = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    parts: Mapping[Any, object]
    if logits is not None:
        parts = {"logits": logits}
    elif isinstance(output, Mapping):
        parts = output
    elif is_dataclass(output):
        parts = {each.name: getattr(output, each.name) for each in fields(output)}
    elif isinstance(output, list | tuple):
        parts = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    else:
        parts = {} if path else getattr(output, "__dict__", {})
    return [found for name, part in parts.items() for found in named_tensors_in(part, (*path, str(name)))]


def pooled(maps: Tensor) -> Tensor:
    return maps.flatten(2).mean(2)


class _Reached(Exception):
    """Carries the head's input out of the module's `forward`."""


class _Stop(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        # A module may ask its head for a size, as in `x.view(-1, self.fc.in_features)`.
        vars(self).update({name: each for name, each in vars(head).items() if isinstance(each, int)})

    def forward(self, features: Tensor, *_: object, **__: object) -> Tensor:
        raise _Reached(features)

    def _load_from_state_dict(self, *_: Any, **__: Any) -> None:
        """Ignores the weights under its name, which earlier releases stored for a head with two names."""
