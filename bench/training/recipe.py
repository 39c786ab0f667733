"""How networks are trained. The defaults are the paper's."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any, Literal

from bench.core.parameters import defaults_of, parameter, tunable


@dataclass(frozen=True)
class Recipe:
    backbone: str = "lenet"
    epochs: int = parameter(50, low=1, high=100_000)
    batch_size: int = parameter(256, low=1, high=65_536)
    lr: float = tunable(1e-3, low=1e-4, high=1e-2, log=True, limits=(1e-12, 1e3))
    weight_decay: float = tunable(1e-3, low=1e-6, high=1e-2, log=True, limits=(0, 1e3))
    flip: bool = False
    crop: bool = False
    finetune: bool = False
    new_head: bool = False
    weights_key: str = ""
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    momentum: float = parameter(0.9, low=0, high=0.999)
    nesterov: bool = True
    schedule: Literal["constant", "cosine"] = "constant"
    warmup_epochs: float = parameter(0.0, low=0, high=100_000)
    pad: int = parameter(0, low=0, high=256)
    keep_last: bool = False
    balance: bool = False
    precision: Literal["float32", "tf32", "bf16"] = "float32"
    resized_crop: bool = False
    augment: str = "none"

    @property
    def flips_or_crops(self) -> bool:
        return self.flip or self.crop or self.pad > 0 or self.resized_crop

    def stated(self) -> dict[str, Any]:
        return _stated(self, always=("backbone", "epochs", "batch_size", "lr", "weight_decay"))


@dataclass(frozen=True)
class GanRecipe:
    width: int = parameter(32, low=1, high=512)
    epochs: int = parameter(50, low=1, high=100_000)
    batch_size: int = parameter(256, low=2, high=65_536)
    ood_factor: float = parameter(8.0, low=0, high=1e6)
    bank: bool = False

    def stated(self) -> dict[str, Any]:
        return _stated(self, always=("width", "epochs", "batch_size", "ood_factor", "bank"))


def paper_recipe() -> dict[str, object]:
    """The settings that the paper shares between its pairs, under their keys of `--set`."""
    gan = {f"gan.{name}": value for name, value in defaults_of(GanRecipe).items() if name != "ood_factor"}
    return defaults_of(Recipe) | gan


def _stated(recipe: Recipe | GanRecipe, always: Collection[str]) -> dict[str, Any]:
    """The settings as reports and `results.csv` have them.

    Beyond those that are `always` there, a setting at its default is left out, so that a new one does not keep new
    seeds from being pooled with stored ones. For the same reason such a default must never change.
    """
    defaults = defaults_of(type(recipe))
    return {name: value for name, value in asdict(recipe).items() if name in always or value != defaults[name]}
