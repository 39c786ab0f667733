"""A model in memory as a network with given weights, so that the engine plans and builds it like any other."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from bench.data.kinds.in_memory import ModelInputs, TensorInputs
from bench.live.copies import cheap_copy
from bench.live.inputs import Inputs
from bench.live.models import GivenModel, GivenModule
from bench.nets.architectures import Architecture, Traits, Weights
from bench.nets.cut import Cut
from bench.nets.parts import Body
from bench.nets.plain import ReadyNetwork, blank_head
from bench.nets.pooled import Pooled
from bench.plugins.objects import GIVEN, GivenPlugin
from bench.plugins.registry import LoadedPlugin


class LiveNetwork(ReadyNetwork):
    model: ClassVar[GivenModel]
    kind: ClassVar[ModelInputs]

    @classmethod
    def plugin_for(cls, name: str, model: GivenModel, kind: ModelInputs, code: str = "") -> LoadedPlugin[Any]:
        plugin: Any = type(cls.__name__, (cls,), {"name": name, "model": model, "kind": kind})
        return LoadedPlugin(plugin, Path(), code or GIVEN + model.checksum, GivenPlugin(plugin))

    def body(self) -> nn.Module:
        if isinstance(self.kind, TensorInputs) and isinstance(self.model, GivenModule):
            return _ModuleBody(self, self.model, self.kind)
        return _FeaturesAsGiven(self.model.cut)

    def backbone(self, cut: Cut, classes: int) -> Pooled:
        layer = None
        if not cut.affine:
            assert isinstance(self.model, GivenModule)
            layer = cheap_copy(self.model.whole.get_submodule(cut.layer)).cpu()
        return Pooled(self.body(), cast(nn.Linear, blank_head(cut, classes, layer)), 0.0)


class _FeaturesAsGiven(nn.Flatten):
    def __init__(self, cut: Cut) -> None:
        super().__init__()
        self.cut = cut


class _ModuleBody(Body):
    """It comes with its weights, so they are neither stored nor loaded, and it stays on its device."""

    def __init__(self, network: LiveNetwork, model: GivenModule, kind: TensorInputs) -> None:
        super().__init__(cheap_copy(model.whole), network, model.cut)
        self.kind, self.device = kind, model.device
        self.register_load_state_dict_post_hook(lambda _, keys: keys.missing_keys.clear())

    def normalised(self, x: Tensor) -> Any:
        x = self.kind.to_graph_input(x).to(self.device)
        return Inputs(self.kind.layout, [x.contiguous() if self.cut.contiguous else x])

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).to(x.device)

    def state_dict(self, *_: Any, destination: Any = None, **__: Any) -> Any:
        return {} if destination is None else destination

    def _apply(self, *_: Any, **__: Any) -> "_ModuleBody":
        return self


@dataclass(frozen=True)
class LiveArchitecture(Architecture):
    names: Sequence[str] = field(default=(), compare=False)

    @classmethod
    def of(cls, found: LoadedPlugin[Any], names: Sequence[str]) -> "LiveArchitecture":
        return cls(found.plugin.name, found.code, found, checksum=found.plugin.model.checksum, names=names)

    @property
    def live(self) -> LiveNetwork:
        return cast(LiveNetwork, self.network())

    @cached_property
    def _traits(self) -> Traits:
        model, kind, stages = self.live.model, self.live.kind, 0
        if isinstance(kind, TensorInputs) and kind.has_pixels:
            # A scripted module takes no hooks.
            with suppress(RuntimeError):
                stages = len(Pooled(self.live.body(), nn.Linear(1, 1), 0.0).find_stages(torch.zeros(1, *kind.shape)))
        return Traits(stages, model.classes, model.cut, "", tuple(model.remarks), model.gives_probabilities)

    def traits(self, size: int) -> Traits:  # type: ignore[override]
        return self._traits

    def given(self, size: int, weights: Weights, *, keeps_head: bool) -> Traits:  # type: ignore[override]
        return self._traits if keeps_head else replace(self._traits, classes=0)

    def published_classes(self, size: int) -> int:
        return self._traits.classes

    def class_names(self, file: Path | None) -> Sequence[str]:
        return self.names

    def load(self, size: int, file: Path | None, classes: int | None, key: str = "", *, keeps_head: bool = True) -> Any:
        return _FeaturesAsGiven(self.live.model.cut), self.live.model.head
