"""The folder of an exported model: JSON and safetensors, and nothing that could run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from bench.core.checksums import sha256
from bench.core.errors import BenchError
from bench.core.files import check_format, read_json, write_json
from bench.core.spec import ModelSpec

FORMAT = 1
ABOUT, WEIGHTS, CARD, GRAPH = "model.json", "weights.safetensors", "README.md", "model.onnx"
PROBE = "probe"
"""The group of tensors with a few inputs, and the outputs that they had when the model was exported."""

Groups = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class Thresholds:
    keep: float
    unknown_by: str
    """`epistemic`, or `score` for a method that has none."""
    unknown: float
    ambiguous_by: str
    """`aleatoric`, or `doubt` (1 − max p) for a method that has none."""
    ambiguous: float


@dataclass(frozen=True)
class About:
    row: str
    classes: Sequence[str]
    channels: int
    size: int
    thresholds: Thresholds
    prediction_seed: int
    model: ModelSpec


def write_package(folder: Path, about: About, groups: Groups) -> None:
    save_file(
        {f"{group}:{name}": each for group, named in groups.items() for name, each in named.items()}, folder / WEIGHTS
    )
    stored = asdict(about)
    preprocessing = {name: stored.pop(name) for name in ("channels", "size")}
    preprocessing["steps"] = "turn upright, flatten on white, resize whole with Pillow's bilinear filter, divide by 255"
    whole = {"format": FORMAT, "weights_sha256": sha256(folder / WEIGHTS), "preprocessing": preprocessing, **stored}
    write_json(folder / ABOUT, whole, indent=2)


def is_package(folder: Path) -> bool:
    stored = read_json(folder / ABOUT)
    return isinstance(stored, dict) and "weights_sha256" in stored


def read_package(folder: Path) -> tuple[About, Groups]:
    if not (folder / ABOUT).is_file():
        raise BenchError(f"{folder} is not an exported model: it has no {ABOUT}. Give a folder from `bench export`.")
    stored = read_json(folder / ABOUT)
    check_format(stored, folder, FORMAT)
    try:
        about, expected = _about(stored), stored["weights_sha256"]
    except (KeyError, TypeError, ValueError):
        raise BenchError(f"{folder / ABOUT} is damaged. Copy the model again, or export it anew.") from None
    if not (folder / WEIGHTS).is_file() or sha256(folder / WEIGHTS) != expected:
        raise BenchError(f"{folder / WEIGHTS} is damaged or gone. Copy the model again, or export it anew.")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_file(folder / WEIGHTS).items():
        group, _, name = key.partition(":")
        groups.setdefault(group, {})[name] = tensor
    return about, groups


def _about(stored: dict[str, Any]) -> About:
    """The class names and the thresholds are the user's to edit, so they are checked and not sealed."""
    model, limits = ModelSpec.from_json(stored["model"]), stored["thresholds"]
    thresholds = Thresholds(**limits | {name: float(limits[name]) for name in ("keep", "unknown", "ambiguous")})
    shape = (model.encoder or model).shape
    sound = (
        isinstance(stored["classes"], list)
        and len(stored["classes"]) == model.classes
        and [stored["preprocessing"][name] for name in ("channels", "size")] == list(shape[:2])
        and thresholds.unknown_by in ("epistemic", "score")
        and thresholds.ambiguous_by in ("aleatoric", "doubt")
    )
    if not sound:
        raise ValueError
    classes = list(map(str, stored["classes"]))
    return About(stored["row"], classes, shape[0], shape[1], thresholds, int(stored["prediction_seed"]), model)
