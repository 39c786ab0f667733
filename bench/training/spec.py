"""All that is needed to rebuild a fitted model, apart from its plugin's file and its stored tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bench.common.hashing import digest
from bench.nets.cut import Cut
from bench.nets.names import HUBS, SMALL
from bench.plugins.code import file_key


@dataclass(frozen=True)
class EncoderSpec:
    """A frozen network that turns images of `shape` into features."""

    backbone: str
    shape: tuple[int, int, int]
    weights: str
    """The address of its stored tensors."""
    definition: str = ""
    cut: Cut | None = None
    """Earlier releases stored none."""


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

    @property
    def key(self) -> str:
        """The fit, with the parameters that only prediction reads."""
        return digest(self.fit, self.params)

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

    def plugins(self) -> dict[str, str]:
        """The name of each method and network that it needs, by `file_key`."""
        needed = [(model.method, model.code) for model in self.lineage()]
        needed += [
            (m.backbone, m.definition) for m in self.lineage() if m.definition and not m.backbone.startswith(HUBS)
        ]
        return {file_key(name, code): name for name, code in needed}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelSpec":
        parents = tuple(cls.from_json(parent) for parent in stored["parents"])
        frozen = stored.get("encoder")
        encoder = EncoderSpec(**frozen | _typed(frozen)) if frozen else None
        return replace(cls(**stored | _typed(stored)), parents=parents, encoder=encoder)


def _typed(stored: dict[str, Any]) -> dict[str, Any]:
    return {"shape": tuple(stored["shape"]), "cut": Cut.from_json(stored.get("cut"))}
