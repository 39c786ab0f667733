"""Chooses a run on validation data, and writes its model as a folder that stands alone."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from bench.common.errors import BenchError, canonical, choose
from bench.common.files import as_typed, file_name
from bench.common.words import listed
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.data.resizing import Resize
from bench.plugins.registry import Registry
from bench.results.comparisons import Comparison
from bench.results.measures import collapse_of
from bench.results.promise import promised_thresholds
from bench.results.recommendation import Recommendation, recommend
from bench.results.results import Results
from bench.results.rows import Row
from bench.results.runs import Run
from bench.results.verdicts import KEEP, Thresholds
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.tasks.loader import PRETRAINED_FILE, check_unchanged, tensor_file
from bench.training.images import to_inputs
from bench.training.predict import prediction_seed
from bench.training.state import snapshot
from bench.workflows.exporting import package
from bench.workflows.exporting.card import model_card, promise
from bench.workflows.exporting.drift import reference_of
from bench.workflows.exporting.graph import write_graph
from bench.workflows.exporting.runtime import Runtime


@dataclass(frozen=True)
class Choice:
    method: str | None = None
    """Without it, the recommended row."""
    pair: str | None = None
    variant: int | None = None
    selection: str = Selection.ID_ONLY
    keep: float = KEEP
    force: bool = False
    max_error: float | None = None


@dataclass(frozen=True)
class Exported:
    folder: Path
    run: Run
    selection: str
    thresholds: Thresholds
    why: Sequence[str]
    """Sentences on the choice of the row, and on what is promised."""


def export(out: Path, choice: Choice, target: Path | None, registry: Registry, *, onnx: bool = False) -> Exported:
    if not 0 < choice.keep <= 1:
        raise BenchError(f"--keep must be a share above 0 and up to 1, such as 0.95, not {choice.keep:g}.")
    if choice.max_error is not None and not 0 < choice.max_error < 1:
        raise BenchError(f"--max-error must be a share between 0 and 1, such as 0.01, not {choice.max_error:g}.")
    manifest = Manifest.read(Store(out))
    registry.keep_codes(manifest.codes())
    comparisons = _comparisons(Results(out), choice, list(manifest.data))
    recommended = None if choice.method else _recommended(comparisons, choice, out)
    row = recommended.row if recommended else _named_row(comparisons, choice, out)
    known = list(row.stored[0].spec.evaluations)
    selection = choose("selection", choice.selection, known, f"This row has {listed(known)}.")
    run = row.shipped(selection)
    if not choice.force and (collapse := collapse_of(run.predictions(selection, Role.VAL))):
        raise BenchError(
            f"{row.name} has learnt nothing: on the validation {run.data.noun}s its best seed is {collapse}. "
            "Export another row, train for longer, or add --force."
        )
    spec, info = run.spec.model, run.data
    check_unchanged(spec, registry, out)
    target = target or (out / "model" if recommended else out / "exports" / file_name(row.name))
    _check_free(target)
    validation, thresholds, why = run.without_copies(selection, Role.VAL), run.thresholds(selection, choice.keep), []
    if recommended:
        value = f"{recommended.metric.upper()} of {recommended.values[row]:.3f}"
        why.append(f"{row.label} is the recommended row, with an {value} on {recommended.basis}.")
    if choice.max_error:
        if (copies := run.near_copies(Role.VAL)) and len(copies.rows) == len(copies.searched):
            raise BenchError(
                f"no error rate can be promised, since every validation {info.noun} is a near-copy of a training one. "
                f"Give the {info.noun}s of one source one `group`, and run again."
            )
        thresholds = promised_thresholds(validation, choice.keep, choice.max_error, info.noun)
        why += promise(run, validation, thresholds, choice.max_error)
    groups = _tensors(run, selection)
    runtime = Runtime.of(spec, groups, registry, torch.device("cpu"))
    pixels = _probe_inputs(info)
    groups[package.PROBE] = {**runtime.outputs(to_inputs(pixels)), "pixels": pixels}
    groups[package.VALIDATION] = reference_of(validation, thresholds)
    seed = prediction_seed(run.spec.seed, info.sets[Role.TEST].fingerprint)
    resize = info.resize or Resize(info.shape[1])
    described = package.ModelInfo(
        row.name, info.class_names, info.shape[0], resize, thresholds, seed, spec, info.vectors, info.white_level
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as temporary:
        draft = Path(temporary)
        package.write_package(draft, described, {name: snapshot(each) for name, each in groups.items()})
        if onnx:
            write_graph(runtime, described, to_inputs(pixels), draft / package.GRAPH)
        (draft / package.CARD).write_text(model_card(run, row, selection, described, why, onnx=onnx), encoding="utf-8")
        _move_in(draft, target)
    return Exported(target, run, selection, thresholds, why)


def _comparisons(results: Results, choice: Choice, data_keys: Sequence[str]) -> list[Comparison]:
    """Of several versions of a pair's data, the one that ran last, unless --variant chooses among them all."""
    comparisons, pairs = results.comparisons, list(dict.fromkeys(each.data.pair for each in results.comparisons))
    if choice.pair:
        pairs = [choose("pair", choice.pair, pairs, f"This folder has {listed(pairs)}.")]
    comparisons = [each for each in comparisons if each.data.pair in pairs]
    having = [
        c
        for c in comparisons
        if not choice.method or canonical(choice.method) in (canonical(row.name) for row in c.rows)
    ]
    latest = {each.data.pair: each for each in sorted(having, key=lambda each: data_keys.index(each.rows[0].spec.data))}
    variants = sum(canonical(row.name) == canonical(choice.method or "") for c in latest.values() for row in c.rows)
    return list(latest.values()) if latest and choice.variant is None and variants <= 1 else comparisons


def _recommended(comparisons: Sequence[Comparison], choice: Choice, out: Path) -> Recommendation:
    if choice.variant is not None:
        raise BenchError("--variant chooses among the settings of one row. Name that row with --method.")
    if len(comparisons) > 1:
        raise BenchError(f"this folder has {listed(each.data.pair for each in comparisons)}. Choose one with --pair.")
    if not comparisons or not comparisons[0].stored_rows:
        raise BenchError(f"no run has finished. See `bench status {as_typed(out)}`.")
    known = comparisons[0].selections
    selection = Selection(choose("selection", choice.selection, known, f"This folder has {listed(known)}."))
    if not (found := recommend(comparisons[0].rows, selection)):
        raise BenchError(
            "no row can be recommended: each lacks a seed, has learnt nothing, or has a faulty score on the validation "
            f"data. See `bench status {as_typed(out)}` and the report, or name a row with --method."
        )
    return found


def _named_row(comparisons: Sequence[Comparison], choice: Choice, out: Path) -> Row:
    names = list(dict.fromkeys(row.name for each in comparisons for row in each.rows))
    name = choose("row", choice.method or "", names, f"This folder has {listed(names)}.")
    found = [(each, row) for each in comparisons for row in each.rows if row.name == name and row.stored]
    if not found:
        runs = (run for each in comparisons for row in each.rows if row.name == name for run in row.runs)
        why = next((f": {run.reason.rstrip('.')}" for run in runs if run.reason), "")
        raise BenchError(f"{name} has no finished seed{why}. See `bench status {as_typed(out)}`.")
    number = choice.variant or (1 if len(found) == 1 and choice.variant is None else 0)
    if not 1 <= number <= len(found):
        names = [f"{row.label}, {row.spec.model.backbone}, on {each.data.label}" for each, row in found]
        options = "".join(f"\n  {number}  {name}" for number, name in enumerate(names, start=1))
        raise BenchError(f"choose which {name} to export, with --variant N:{options}")
    return found[number - 1][1]


def _tensors(run: Run, selection: str) -> dict[str, dict[str, torch.Tensor]]:
    model, store = run.spec.model, run.store
    files = {each.fit: tensor_file(selection) for each in model.lineage()}
    files |= {model.encoder.weights: PRETRAINED_FILE} if model.encoder else {}
    if damage := next(filter(None, map(store.damage, files)), ""):
        raise BenchError(f"in {store.root}, {damage}. Run the grid again to remake it.")
    return {address: load_file(store.path(address) / name) for address, name in files.items()}


def _probe_inputs(data: DataInfo) -> torch.Tensor:
    """Random vectors or smooth random images, since the user's own must not be exported with the model."""
    channels, height, width = data.shape
    if data.vectors:
        return torch.from_numpy(np.random.RandomState(0).randn(4, 1, 1, channels)).float()
    coarse = torch.from_numpy(np.random.RandomState(0).rand(4, channels, 4, 4))
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (255 * smooth).to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def _check_free(target: Path) -> None:
    if target.exists() and not package.is_package(target) and (target.is_file() or any(target.iterdir())):
        raise BenchError(f"{target} exists and is not an exported model, so it is left alone. Choose another --out.")


def _move_in(fresh: Path, target: Path) -> None:
    """Replaces an earlier export's files, and keeps any that the user has put beside them."""
    target.mkdir(exist_ok=True)
    for name in (package.WEIGHTS, package.GRAPH, package.CARD, package.INFO):
        if (fresh / name).exists():
            (fresh / name).replace(target / name)
        else:
            (target / name).unlink(missing_ok=True)
