"""The folder of an exported model: JSON and safetensors, and nothing that could run. Replacing one loses nothing."""

import filecmp
import itertools
import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from bench.common.checksums import sha256
from bench.common.errors import BenchError
from bench.common.files import check_format, read_json, write_json
from bench.common.stored import from_json
from bench.data.info import StoredKind
from bench.data.sets import Shape
from bench.legacy.export import upgraded_model
from bench.proportions import LEVEL
from bench.shipping.bound import Bound
from bench.shipping.verdicts import Thresholds
from bench.training.spec import ModelSpec
from bench.training.state import Groups, flattened, regrouped

FORMAT = 4
INFO, WEIGHTS, CARD, GRAPH = "model.json", "weights.safetensors", "README.md", "model.onnx"
PROBE = "probe"
"""The group of tensors with a few inputs, and the outputs that they had when the model was exported."""
INPUT = "input"
"""The group that its kind of input reads new samples with, such as a text encoder."""
VALIDATION = "validation"
"""The group with the validation samples' uncertainties, which new ones are compared with."""
# A folder is a model once it has the last of these.
_FILES = (WEIGHTS, GRAPH, CARD, INFO)


@dataclass(frozen=True)
class ModelInfo:
    row: str
    classes: Sequence[str]
    kind: StoredKind
    thresholds: Thresholds
    prediction_seed: int
    model: ModelSpec
    bound: Bound | None = None
    void_bound: str = ""
    """Why the bound that its card states does not hold, and what to do."""

    @property
    def shape(self) -> Shape:
        return self.model.input.shape

    @property
    def preprocessing(self) -> dict[str, Any]:
        return self.kind.preprocessing(self.shape)


def write_package(folder: Path, info: ModelInfo, groups: Groups) -> None:
    # Python's own writing makes a full disk an OSError, and heeds the umask.
    (folder / WEIGHTS).write_bytes(save(flattened(groups, ":")))
    stored = {name: each for name, each in asdict(info).items() if name not in ("kind", "void_bound")}
    # The thresholds are the user's to edit, and a bound holds only for those that it was shown for.
    stored["bound"] = info.bound and stored["bound"] | {"confidence": 1 - LEVEL, "thresholds": stored["thresholds"]}
    whole = {"format": FORMAT, "weights_sha256": sha256(folder / WEIGHTS), **stored}
    write_json(folder / INFO, whole | {"preprocessing": info.preprocessing}, indent=2)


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
        info, expected = _info(upgraded_model(stored, folder / CARD)), stored["weights_sha256"]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BenchError(f"{folder / INFO} is damaged ({cause}). Undo the edit, or export the model anew.") from None
    if not (folder / WEIGHTS).is_file() or sha256(folder / WEIGHTS) != expected:
        raise BenchError(f"{folder / WEIGHTS} is damaged or gone. Copy the model again, or export it anew.")
    return info, regrouped(load_file(folder / WEIGHTS), ":")


def _info(stored: dict[str, Any]) -> ModelInfo:
    """The class names and the thresholds are the user's to edit, so they are validated, and have no checksum."""
    info = from_json(ModelInfo, stored | {"kind": stored["preprocessing"]})
    info.kind.check(info.shape)
    if len(info.classes) != info.model.classes:
        raise ValueError(f"`classes` must list {info.model.classes} names")
    if not math.isfinite(info.thresholds.unknown + info.thresholds.ambiguous):
        raise ValueError("each threshold must be a finite number")
    if info.bound and stored["bound"]["thresholds"] != stored["thresholds"]:
        why = "its thresholds were edited, so its bound no longer holds. Undo that, or export again."
        return replace(info, bound=None, void_bound=why)
    return info


def check_free(target: Path) -> None:
    if target.exists() and not is_package(target) and (target.is_file() or any(target.iterdir())):
        raise BenchError(f"{target} exists and is not an exported model, so it is left alone. Choose another --out.")


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    (beside := target.resolve().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside, prefix=".export-") as temporary:
        yield Path(temporary)


def move_in(draft: Path, target: Path) -> Path | None:
    """Returns the folder that an earlier export's files went to, if any differ. The user's own files stay."""
    target.mkdir(exist_ok=True)
    old, earlier = [name for name in _FILES if (target / name).exists()], None
    if filecmp.cmpfiles(target, draft, old, shallow=False)[0] != old:
        names = (f"{target.resolve().name}-earlier-{number}" for number in itertools.count(1))
        earlier = next(each for name in names if not (each := draft.with_name(name)).exists())
        earlier.mkdir()
        for name in old:
            (target / name).replace(earlier / name)
    for name in (name for name in _FILES if (draft / name).exists()):
        (draft / name).replace(target / name)
    return earlier
