"""All that is needed to rebuild a fitted model, apart from its plugin's file and its stored tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bench.common.hashing import digest
from bench.nets.cut import Cut
from bench.nets.names import HUBS, SMALL
from bench.plugins.loading import PluginName


@dataclass(frozen=True)
class EncoderSpec:
    """A frozen network that turns samples of `shape` into features."""

    backbone: str
    shape: tuple[int, int, int]
    weights: str
    """The address of its stored tensors."""
    definition: str = ""
    cut: Cut | None = None
    kind: str = "images"


@dataclass(frozen=True)
class AugmentationSpec:
    """Only training needs it, so it is no part of a model."""

    name: str
    code: str
    params: Mapping[str, Any]


@dataclass(frozen=True)
class ModelSpec:
    method: str
    code: str
    params: Mapping[str, Any]
    backbone: str
    shape: tuple[int, int, int]
    classes: int
    fit: str
    """The address of its stored tensors."""
    parents: tuple["ModelSpec", ...] = ()
    encoder: EncoderSpec | None = None
    """If it has one, the model takes its features, and `shape` is theirs: D×1×1."""
    definition: str = ""
    """What decides the backbone beside its name: a plugin's code, or a Hugging Face configuration."""
    cut: Cut | None = None
    """That of a network which is used as it was given."""
    kind: str = "images"
    """The name of the kind of input that it takes."""

    @property
    def key(self) -> str:
        """The fit, with the parameters that only prediction reads."""
        return digest(self.fit, self.params)

    @property
    def weights(self) -> str:
        return self.fit

    def lineage(self) -> Iterator["ModelSpec"]:
        """This model and its ancestors."""
        yield self
        for parent in self.parents:
            yield from parent.lineage()

    @property
    def is_deep(self) -> bool:
        return self.backbone not in SMALL and not self.encoder

    @property
    def only_network(self) -> "ModelSpec | None":
        """The trained model in its lineage, if there is just one."""
        trained = {model.fit: model for model in self.lineage() if not model.parents}
        return trained.popitem()[1] if len(trained) == 1 else None

    @property
    def input(self) -> "EncoderSpec | ModelSpec":
        """The network that takes the samples themselves."""
        return self.encoder or self

    def plugins(self) -> dict[PluginName, str]:
        """The code of each method and network that it needs."""
        methods = {("methods", each.method): each.code for each in self.lineage()}
        return methods | {name: code for each in self.lineage() for name, code in network_plugin(each).items()}


def network_plugin(spec: EncoderSpec | ModelSpec) -> dict[PluginName, str]:
    """Empty for a network of a hub, and for one that is written as a `Backbone`."""
    is_plugin = spec.definition and not spec.backbone.startswith(HUBS)
    return {("backbones", spec.backbone): spec.definition} if is_plugin else {}
