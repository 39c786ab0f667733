"""A user's model as it was when it was given, cut into a body and a head."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from bench.data.kinds.in_memory import Layout
from bench.live.copies import cheap_copy, detached_copy, unwrapped
from bench.live.inputs import Inputs, as_numpy, is_numbers
from bench.nets.cut import Cut
from bench.nets.parts import features_at, stop_at_head
from bench.training.fast_pass import FastPass

PROBED = 4
"""The samples on which a model is tried."""
CPU = torch.device("cpu")


class Caller(nn.Module):
    """Calls a module on a batch's inputs, whatever their number and names."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, inputs: Inputs) -> Any:
        # The module may work on its inputs in place.
        return inputs.mapped(lambda each: each.clone() if isinstance(each, Tensor) else each).passed_to(self.net)


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenModel:
    name: str
    layout: Layout
    cut: Cut
    head: nn.Module
    device: torch.device = CPU
    class_names: Sequence[Any] = ()
    """What its outputs stand for, if it says so."""
    gives_probabilities: bool = False
    """If so, its logits are their logarithms, and their level says nothing."""
    remarks: Sequence[str] = ()
    example: Inputs | None = None
    """Its first batch."""

    @property
    def classes(self) -> int:
        return int(self.head.out_features)  # type: ignore[arg-type]

    @cached_property
    def checksum(self) -> str:
        raise NotImplementedError

    def prepared(self, inputs: Inputs) -> Inputs:
        """In the types that it takes."""
        return inputs

    def features(self, inputs: Inputs) -> Tensor:
        """N×D, of inputs that are `prepared`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenModule(GivenModel):
    whole: Caller
    """A copy of the user's module. It is only ever copied again."""

    @cached_property
    def checksum(self) -> str:
        content = hashlib.sha256()
        for each in (each for each in self.whole.state_dict().values() if isinstance(each, Tensor)):
            content.update(np.ascontiguousarray(as_numpy(each.dequantize() if each.is_quantized else each)).data)
        return content.hexdigest()[:16]

    @cached_property
    def body(self) -> Caller:
        stop_at_head(body := cheap_copy(self.whole), self.cut)
        return body

    def on(self, device: torch.device) -> "GivenModule":
        return self if device == self.device else replace(self, whole=detached_copy(self.whole, device), device=device)

    def prepared(self, inputs: Inputs) -> Inputs:
        return as_tensors(inputs, self.device)

    @torch.no_grad()
    def features(self, inputs: Inputs) -> Tensor:
        if (x := inputs.tensor) is None or x.ndim != 4:
            return _features(self.cut, self.body, inputs)
        if not self.cut.contiguous:
            # A `view` may lie in a branch that the first batch did not take.
            with suppress(RuntimeError):
                return self.in_channels_last(x)
        return self._fast_pass(x)

    def in_channels_last(self, x: Tensor) -> Tensor:
        return self._fast_pass(x.contiguous(memory_format=torch.channels_last))

    @cached_property
    def _fast_pass(self) -> FastPass:
        return FastPass(self.body, partial(_features_of_images, self.cut, self.layout))


def _features(cut: Cut, body: Caller, inputs: Inputs) -> Tensor:
    if cut.pads and len(inputs) == 1:
        return features_at(body, inputs[[0, 0]], cut)[:1]
    return features_at(body, inputs, cut)


def _features_of_images(cut: Cut, layout: Layout, body: Caller, x: Tensor) -> Tensor:
    return _features(cut, body, Inputs(layout, [x]))


def restored_module(
    module: nn.Module, weights: Mapping[str, Tensor], layout: Layout, cut: Cut, device: torch.device
) -> GivenModule:
    """With an export's weights in a copy of the module. Its head is among the export's own tensors."""
    whole = Caller(detached_copy(unwrapped(module), device))
    whole.load_state_dict(weights)
    return GivenModule(name="", layout=layout, cut=cut, head=nn.Identity(), device=device, whole=whole)


def as_tensors(inputs: Inputs, device: torch.device) -> Inputs:
    def converted(value: Any) -> Any:
        if isinstance(value, pd.DataFrame | pd.Series) or sparse.issparse(value):
            value = value.toarray() if sparse.issparse(value) else value.to_numpy()
            with suppress(ValueError, TypeError):
                value = value.astype(float) if value.dtype.hasobject else value
        if is_numbers(value):
            # A module may also take lists of several lengths as they are.
            with suppress(ValueError):
                value = np.array(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.from_numpy(value.copy())
        if isinstance(value, Tensor):
            stays = inputs.layout.lengths_on_host and value.ndim == 1 and not value.is_floating_point()
            return value.detach().to(
                CPU if stays else device, torch.float32 if value.is_floating_point() else value.dtype
            )
        return value.to(device) if hasattr(value, "to") else value

    return inputs.mapped(converted)
