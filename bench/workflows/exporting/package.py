"""The folder of an exported model: JSON and safetensors, and nothing that could run."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from bench.common.checksums import sha256
from bench.common.errors import BenchError
from bench.common.files import check_format, read_json, write_json
from bench.core.network import INTERPOLATIONS
from bench.core.parameters import Parameter, Rules
from bench.data.resizing import Resize
from bench.data.vectors import Vectors
from bench.proportions import LEVEL
from bench.results.bound import Bound
from bench.results.verdicts import Thresholds
from bench.training.spec import ModelSpec
from bench.training.tensor_groups import Groups, flattened, regrouped

FORMAT = 3
INFO, WEIGHTS, CARD, GRAPH = "model.json", "weights.safetensors", "README.md", "model.onnx"
PROBE = "probe"
"""The group of tensors with a few inputs, and the outputs that they had when the model was exported."""
VALIDATION = "validation"
"""The group with the validation samples' uncertainties, which new ones are compared with."""


@dataclass(frozen=True)
class ModelInfo:
    row: str
    classes: Sequence[str]
    channels: int
    resize: Resize
    thresholds: Thresholds
    prediction_seed: int
    model: ModelSpec
    vectors: Vectors | None = None
    white_level: int | None = None
    bound: Bound | None = None
    void_bound: str = ""
    """Why the bound that its card states does not hold, and what to do."""

    @property
    def noun(self) -> str:
        return "sample" if self.vectors else "image"

    def preprocessing(self) -> dict[str, Any]:
        if self.vectors:
            return {**asdict(self.vectors), "steps": "these columns in this order, as they are; the model scales them"}
        steps = f"turned upright, flattened on white, {self.resize.describe()}, divided by 255"
        return {"channels": self.channels, **asdict(self.resize), "steps": steps}


def write_package(folder: Path, info: ModelInfo, groups: Groups) -> None:
    # Python's own writing makes a full disk an OSError, and heeds the umask.
    (folder / WEIGHTS).write_bytes(save(flattened(groups, ":")))
    stored = {name: each for name, each in asdict(info).items() if name not in ("channels", "resize", "vectors")}
    del stored["void_bound"]
    # The thresholds are the user's to edit, and a bound holds only for those that it was shown for.
    stored["bound"] = info.bound and stored["bound"] | {"confidence": 1 - LEVEL, "thresholds": stored["thresholds"]}
    whole = {"format": FORMAT, "weights_sha256": sha256(folder / WEIGHTS), **stored}
    write_json(folder / INFO, whole | {"preprocessing": info.preprocessing()}, indent=2)


def is_package(folder: Path) -> bool:
    stored = read_json(folder / INFO)
    return isinstance(stored, dict) and "weights_sha256" in stored


def read_package(folder: Path) -> tuple[ModelInfo, Groups]:
    if not (folder / INFO).is_file():
        example = "".join(
            f", such as {each.parent}"
            for each in [*folder.glob(f"model/{INFO}"), *sorted(folder.glob(f"exports/*/{INFO}"))][:1]
        )
        raise BenchError(f"{folder} is not a model: it has no {INFO}. Give a folder from `bench export`{example}.")
    try:
        stored = json.loads((folder / INFO).read_bytes())
        check_format(stored, folder, FORMAT)
        info, expected = _with_bound(_info(stored), stored, folder), stored["weights_sha256"]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BenchError(f"{folder / INFO} is damaged ({cause}). Undo the edit, or export the model anew.") from None
    if not (folder / WEIGHTS).is_file() or sha256(folder / WEIGHTS) != expected:
        raise BenchError(f"{folder / WEIGHTS} is damaged or gone. Copy the model again, or export it anew.")
    return info, regrouped(load_file(folder / WEIGHTS), ":")


def _info(stored: dict[str, Any]) -> ModelInfo:
    """The class names and the thresholds are the user's to edit, so they are validated, and have no checksum."""
    model = ModelSpec.from_json(stored["model"])
    given = stored["thresholds"]
    thresholds = Thresholds(**{each.name: _read(each.type, given[each.name], each.name) for each in fields(Thresholds)})
    channels, size, _ = map(int, (model.encoder or model).shape)
    if not isinstance(stored["classes"], list) or len(stored["classes"]) != model.classes:
        raise ValueError(f"`classes` must list {model.classes} names")
    classes, steps = list(map(str, stored["classes"])), stored["preprocessing"]
    vectors = _vectors(steps, channels) if "columns" in steps else None
    if not vectors and [steps[name] for name in ("channels", "size")] != [channels, size]:
        raise ValueError("`preprocessing` is not what the network takes")
    resize = Resize(**_fields_in(steps | {"size": size}, Resize))
    if resize.interpolation not in INTERPOLATIONS or not (resize.crop is None or 0.01 <= resize.crop <= 1):
        raise ValueError("`preprocessing` has an impossible crop or interpolation")
    seed, white_level = int(stored["prediction_seed"]), stored.get("white_level")
    return ModelInfo(stored["row"], classes, channels, resize, thresholds, seed, model, vectors, white_level)


def _with_bound(info: ModelInfo, stored: dict[str, Any], folder: Path) -> ModelInfo:
    if stored["format"] < 3:
        # Those formats record a bound only in the card, and by comparing 1 − max p.
        card = (folder / CARD).read_bytes() if (folder / CARD).is_file() else b"With 95% confidence"
        is_bounded = info.thresholds.ambiguous_by == "doubt" and b"With 95% confidence" in card
        why = "its bound on the errors was made by an earlier release, and may be false. Run and export again."
        return replace(info, void_bound=why if is_bounded else "")
    if not (bound := stored["bound"]):
        return info
    if bound["thresholds"] != stored["thresholds"]:
        return replace(
            info, void_bound="its thresholds were edited, so its bound no longer holds. Undo that, or export again."
        )
    return replace(info, bound=Bound(**_fields_in(bound, Bound)))


def _fields_in(steps: dict[str, Any], kind: type) -> dict[str, Any]:
    return {each.name: steps[each.name] for each in fields(kind) if each.name in steps}


def _vectors(steps: dict[str, Any], width: int) -> Vectors:
    mean, std, low, high = numbers = [[float(each) for each in steps[key]] for key in ("mean", "std", "low", "high")]
    if set(map(len, [steps["columns"], *numbers])) != {width} or not all(each > 0 for each in std):
        raise ValueError(f"`preprocessing` must have {width} columns, each with its bounds, mean and positive std")
    checked: dict[str, Any] = {
        "columns": list(map(str, steps["columns"])),
        "mean": mean,
        "std": std,
        "low": low,
        "high": high,
    }
    return Vectors(**_fields_in(steps, Vectors) | checked)


def _read(kind: Any, value: object, name: str) -> Any:
    try:
        return Parameter(kind, None, Rules()).read(value, f"the threshold `{name}`")
    except BenchError as error:
        raise ValueError(str(error).rstrip(".")) from None
