"""Chooses a run on validation data, and writes its model as a folder that stands alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from bench.common.errors import BenchError, canonical, choose, disk_errors
from bench.common.files import as_typed, file_name
from bench.common.words import listed
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.data.resizing import Resize
from bench.plugins.registry import Registry
from bench.results.bound import Bound, NoBound
from bench.results.comparisons import Comparison
from bench.results.measures import collapse_of
from bench.results.recommendation import Recommendation, recommend
from bench.results.results import Results
from bench.results.rows import Row
from bench.results.runs import Run
from bench.results.verdicts import KEEP, Noise, Thresholds, fit_thresholds
from bench.results.view import chosen_selection
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.store.samples import load_samples
from bench.tasks.loader import PRETRAINED_FILE, check_unchanged, tensor_file
from bench.training.images import to_inputs
from bench.training.predict import prediction_seed
from bench.training.state import snapshot
from bench.workflows.exporting import package
from bench.workflows.exporting.card import bound_sentences, model_card
from bench.workflows.exporting.drift import reference_of
from bench.workflows.exporting.graph import write_graph
from bench.workflows.exporting.replacing import check_free, drafted, move_in
from bench.workflows.exporting.routes import RouteCheck, as_given, unequal_routes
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
    ood_share: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.keep <= 1:
            raise BenchError(f"--keep must be a share above 0 and up to 1, such as 0.95, not {self.keep:g}.")
        if self.max_error is not None and not 0 < self.max_error < 1:
            raise BenchError(f"--max-error must be a share between 0 and 1, such as 0.01, not {self.max_error:g}.")
        if self.ood_share is not None and not 0 <= self.ood_share < 1:
            raise BenchError(f"--ood-share must be a share from 0 to below 1, such as 0.1, not {self.ood_share:g}.")
        if self.ood_share is not None and self.max_error is None:
            raise BenchError("--ood-share says what traffic a bound is for. Give that bound with --max-error.")

    @property
    def bound(self) -> Bound | None:
        return Bound(self.max_error, self.ood_share or 0.0) if self.max_error else None


@dataclass(frozen=True)
class Exported:
    folder: Path
    run: Run
    selection: str
    thresholds: Thresholds
    why: Sequence[str]
    """Sentences on the choice of the row, and on the bound."""
    earlier: Path | None = None
    """Where the export that it replaced has gone."""


def export(out: Path, choice: Choice, target: Path | None, registry: Registry, *, onnx: bool = False) -> Exported:
    manifest = Manifest.read(Store(out))
    registry.keep_codes(manifest.codes())
    comparisons = _comparisons(Results(out), choice, list(manifest.data))
    recommended = None if choice.method else _recommended(comparisons, choice, out)
    row = recommended.row if recommended else _named_row(comparisons, choice, out)
    known = list(dict.fromkeys(each for run in row.stored for each in run.spec.evaluations))
    selection = chosen_selection(choice.selection, known, "This row has")
    row = row.having(selection)
    run = row.shipped(selection)
    if not choice.force and (collapse := collapse_of(run.predictions(selection, Role.VAL))):
        raise BenchError(
            f"{row.name} has learnt nothing: on the validation {run.data.noun}s its best seed is {collapse}. "
            "Export another row, train for longer, or add --force."
        )
    check_unchanged(run.spec.model, registry, out)
    target = target or (out / "model" if recommended else out / "exports" / file_name(row.name))
    check_free(target)
    # A bound that is out of reach is refused before any weights are loaded.
    thresholds, groups = _thresholds(run, selection, choice, {}), _tensors(run, selection)
    runtime, pixels = Runtime.of(run.spec.model, groups, registry, torch.device("cpu")), _probe_inputs(run.data)
    groups[package.PROBE] = {**runtime.outputs(to_inputs(pixels)), "pixels": pixels}
    with disk_errors(), drafted(target) as draft:
        info = _described(run, row, thresholds, choice.bound)
        info, noise = _settled(run, selection, choice, runtime, info, draft / package.GRAPH if onnx else None)
        groups[package.VALIDATION] = reference_of(run.without_copies(selection, Role.VAL), info.thresholds, noise)
        package.write_package(draft, info, {name: snapshot(each) for name, each in groups.items()})
        why = [f"{row.label} is the recommended row. {recommended.reason}"] if recommended else []
        why += bound_sentences(run, selection, info.thresholds, info.bound) if info.bound else []
        plugins = registry.own_files(run.spec.model.plugins())
        card = model_card(run, row, selection, info, why, plugins, onnx=onnx)
        (draft / package.CARD).write_text(card, encoding="utf-8")
        return Exported(target, run, selection, info.thresholds, why, move_in(draft, target))


def _described(run: Run, row: Row, thresholds: Thresholds, bound: Bound | None) -> package.ModelInfo:
    data = run.data
    return package.ModelInfo(
        row.name,
        data.class_names,
        data.shape[0],
        data.resize or Resize(data.shape[1]),
        thresholds,
        prediction_seed(run.spec.seed, data.sets[Role.TEST].fingerprint),
        run.spec.model,
        data.vectors,
        data.white_level,
        bound,
    )


def _thresholds(run: Run, selection: str, choice: Choice, noise: Noise) -> Thresholds:
    if not (bound := choice.bound):
        return fit_thresholds(run.without_copies(selection, Role.VAL), choice.keep, noise)
    data, roles = run.data, run.spec.evaluations[Selection(selection)]
    if not data.pools and Role.CALIBRATION not in roles:
        fix = "Run the same command again, which sets some aside."
        other = f"Give the pair {data.pair} a `calibration` set, or run your own data with --images or --features."
        raise NoBound(
            f"a bound needs {data.noun}s that chose nothing, and this run's validation {data.noun}s chose the epoch, "
            f"the seed or the row. {fix if data.is_own else other}"
        )
    sets = {role: run.predictions(selection, role) for role in roles if role.stage != Role.TEST}
    return bound.fit(sets, data.pools, choice.keep, noise, data.noun)


def _settled(
    run: Run, selection: str, choice: Choice, runtime: Runtime, info: package.ModelInfo, graph: Path | None
) -> tuple[package.ModelInfo, Noise]:
    """With thresholds that are clear of the rounding by which routes differ. It also writes the `graph`."""
    stored = load_samples(run.store, run.spec.data) or {"inputs": _probe_inputs(run.data).numpy(), "rows": np.arange(0)}
    check = RouteCheck(runtime, info, as_given(to_inputs(torch.from_numpy(stored["inputs"])), info))
    routes, count = dict(check.ours), run.data.sets[Role.VAL].count
    if fault := check.fault(routes, replace(info.thresholds, unknown=math.inf, ambiguous=math.inf)):
        raise unequal_routes(fault, onnx=False)
    # A graph has its thresholds built in, so its own rounding can only enter a second one.
    for _ in range(2):
        noise = check.noise(list(routes.values()), stored["rows"], count) if len(stored["rows"]) else {}
        info = replace(info, thresholds=_thresholds(run, selection, choice, noise))
        routes |= {"in ONNX": write_graph(check, info, graph)} if graph else {}
        if not (fault := check.fault(routes, info.thresholds)):
            return info, noise
    raise unequal_routes(fault, onnx=bool(graph))


def _comparisons(results: Results, choice: Choice, data_keys: Sequence[str]) -> list[Comparison]:
    """Of several versions of a pair's data, the one that ran last, unless --variant chooses among them all."""
    comparisons, pairs = results.comparisons, list(dict.fromkeys(each.data.pair for each in results.comparisons))
    if choice.pair:
        pairs = [choose("pair", choice.pair, pairs, f"This folder has {listed(pairs)}.")]
    comparisons = [each for each in comparisons if each.data.pair in pairs]
    ordered = sorted(comparisons, key=lambda each: data_keys.index(each.rows[0].spec.data))
    latest = list({each.data.pair: each for each in ordered}.values())

    def named(among: Sequence[Comparison]) -> list[Row]:
        return [row for each in among for row in each.rows if canonical(row.name) == canonical(choice.method or "")]

    current = [row for row in named(latest) if not row.replaced]
    if choice.variant is None and named(comparisons) and not current:
        raise BenchError(f"{choice.method} has only run on earlier data or weights. Run it again, and then export.")
    return latest if choice.variant is None and len(current) <= 1 else comparisons


def _recommended(comparisons: Sequence[Comparison], choice: Choice, out: Path) -> Recommendation:
    if choice.variant is not None:
        raise BenchError("--variant chooses among the settings of one row. Name that row with --method.")
    if len(comparisons) > 1:
        raise BenchError(f"this folder has {listed(each.data.pair for each in comparisons)}. Choose one with --pair.")
    if not comparisons or not comparisons[0].stored_rows:
        raise BenchError(f"no run has finished. See `bench status {as_typed(out)}`.")
    selection = chosen_selection(choice.selection, comparisons[0].selections, "This folder has")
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
