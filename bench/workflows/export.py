"""Chooses a run on validation data, and hands it to `shipping` with what its card must say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from bench import __version__
from bench.common.errors import BenchError, choose
from bench.common.files import as_typed, file_name
from bench.common.words import canonical, counted, listed
from bench.core.roles import Role, Selection
from bench.legacy.plugins import edited_since, must_be_tried
from bench.nets.plain import ReadyNetwork
from bench.plugins.objects import GIVEN, code_of_class
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting import wording
from bench.results.comparisons import Comparison
from bench.results.measures import METRICS, SCORE_FAULTS, collapse_of
from bench.results.recommendation import Recommendation, recommend
from bench.results.results import Results
from bench.results.rows import Row
from bench.results.runs import Run
from bench.results.view import chosen_selection
from bench.shipping.candidate import Candidate, Strictness
from bench.shipping.export import write_model
from bench.shipping.package import INPUT, ModelInfo
from bench.store.arrays import extreme_rows
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.tasks.loader import PRETRAINED_FILE, Loader, check_unchanged, tensor_file
from bench.training.devices import exact

_TRIED = 32


@dataclass(frozen=True)
class Choice(Strictness):
    method: str | None = None
    """Without it, the recommended row."""
    pair: str | None = None
    variant: int | None = None
    selection: str = Selection.ID_ONLY
    force: bool = False


@dataclass(frozen=True)
class Exported:
    folder: Path
    run: Run
    candidate: Candidate
    info: ModelInfo
    earlier: Path | None = None
    """Where the export that it replaced has gone."""


def export(out: Path, choice: Choice, target: Path | None, registry: Registry, *, onnx: bool = False) -> Exported:
    return export_from(Results(out), list(Manifest.read(Store(out)).data), choice, target, registry, onnx=onnx)


@exact(torch.device("cpu"))
def export_from(
    results: Results, data_keys: Sequence[str], choice: Choice, target: Path | None, registry: Registry, *, onnx: bool
) -> Exported:
    """`data_keys` are in the order in which those versions of the data were last run."""
    out, comparisons = results.out, _comparisons(results, choice, data_keys)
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
    why = [f"{row.label} is the recommended row. {recommended.reason()}"] if recommended else []
    candidate = _candidate(run, row, selection, why)
    candidate = replace(candidate, stored_answers=_answers_to_match(run, selection, registry))
    info, earlier = write_model(candidate, _tensors(run, selection), choice, target, registry, onnx=onnx)
    return Exported(target, run, candidate, info, earlier)


def _answers_to_match(run: Run, selection: Selection, registry: Registry) -> tuple[np.ndarray, np.ndarray] | None:
    """Samples with their scores, if only those can show that its plugins are unchanged."""
    plugins = [(registry.of_models[name], code) for name, code in run.spec.model.plugins().items()]
    earlier = [found.plugin for found, code in plugins if not found.given and must_be_tried(found.plugin, code)]
    given = [found.plugin.name for found, code in plugins if _may_have_changed(found, code)]
    has_classes = any(found.given and not issubclass(found.plugin, ReadyNetwork) for found, _ in plugins)
    if not (earlier or given or has_classes):
        return None
    loader = Loader(run.store, registry.files, torch.device("cpu"))
    stochastic = any(loader.method(each).stochastic for each in run.spec.model.lineage())
    answers = None if stochastic else _stored_answers(run, selection)
    if not answers and given:
        raise BenchError(f"{listed(given)} has changed since it was run, or a value that it reads has. Run it again.")
    if not answers and (file := edited_since(earlier, run.fit["finished"])):
        raise BenchError(
            f"{file} has changed since {run.store.root} was run, or has been copied anew. Run the grid again."
        )
    return answers


def _may_have_changed(found: LoadedPlugin[Any], code: str) -> bool:
    """A class in a notebook changes with the global values that it reads. A model in memory is a copy, and cannot."""
    if not found.given:
        return code.startswith(GIVEN)
    return not issubclass(found.plugin, ReadyNetwork) and code_of_class(found.plugin) != code


def _comparisons(results: Results, choice: Choice, data_keys: Sequence[str]) -> list[Comparison]:
    """Of several versions of a pair's data, the one that ran last, unless --variant chooses among them all."""
    comparisons, pairs = results.comparisons, list(dict.fromkeys(each.data.pair for each in results.comparisons))
    if choice.pair:
        pairs = [choose("pair", choice.pair, pairs, f"This folder has {listed(pairs)}.")]
    comparisons = [each for each in comparisons if each.data.pair in pairs]
    ordered = sorted(comparisons, key=lambda each: data_keys.index(each.rows[0].spec.data) if data_keys else 0)
    latest = list({each.data.pair: each for each in ordered}.values())

    def named(among: Sequence[Comparison]) -> list[Row]:
        return [row for each in among for row in each.rows if canonical(row.name) == canonical(choice.method or "")]

    current = [row for row in named(latest) if not row.spec.replaced]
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
            "data. See the report, or name a row with --method."
        )
    return found


def _named_row(comparisons: Sequence[Comparison], choice: Choice, out: Path) -> Row:
    names = list(dict.fromkeys(row.name for each in comparisons for row in each.rows))
    name = choose("row", choice.method or "", names, f"These results have {listed(names)}.")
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
    tensors = {address: store.tensors(address, name) for address, name in files.items()}
    if checksum := run.data.kind.tensors:
        if not (file := store.encoder_file(checksum)):
            raise BenchError(f"in {store.root}, the encoder is damaged or gone. Run the grid again to remake it.")
        tensors[INPUT] = load_file(file)
    return tensors


def _candidate(run: Run, row: Row, selection: Selection, why: Sequence[str]) -> Candidate:
    spec, data = run.spec, run.data
    # The corruptions that we remake are too many for a card.
    roles = (role for role in spec.evaluations[selection] if not data.sets[role].is_corrupted_by_us)
    shown = ("ece", "nll", "brier" if data.of_paper else "brier_sum", "auroc", "set_size")
    measured = [
        f"{METRICS[m.metric].label}{f' on {m.ood_set}' if m.ood_set else ''} {wording.number(m.value, 3)}"
        + (f" (§ {m.note})" if m.ood_set and m.flag in SCORE_FAULTS else "")
        for m in run.measurements
        if m.selection == selection and m.metric in shown and not m.shift
    ]
    return Candidate(
        row=row.name,
        label=spec.label,
        model=spec.model,
        seed=spec.seed,
        data=data,
        predictions={role: run.without_copies(selection, role) for role in roles},
        samples=run.store.samples(spec.data),
        why=why,
        cautions=list(_cautions(run, selection)),
        measured=measured,
        training=list(_training(run, row, selection)),
    )


def _stored_answers(run: Run, selection: Selection) -> tuple[np.ndarray, np.ndarray] | None:
    if samples := run.store.samples(run.spec.data):
        return samples["inputs"][:_TRIED], run.predictions(selection, Role.VAL).score[samples["rows"][:_TRIED]]
    # The pictures for the report are the only samples that a run of an earlier release keeps.
    test, pictures = run.predictions(selection), run.pictures(selection, Role.TEST)
    extremes = extreme_rows(test, ood=False).items()
    return next(((pictures[name], test.score[rows]) for name, rows in extremes if name in pictures), None)


def _cautions(run: Run, selection: str) -> Iterator[str]:
    if collapse := collapse_of(run.predictions(selection, Role.VAL)):
        yield f"This network has learnt nothing ({collapse}): do not use it."
    elif fault := run.verdict_fault(selection):
        yield f"Do not rely on the verdict unknown: {fault}."
    yield from run.notes
    for role, title in ((Role.VAL, "validation"), (Role.TEST, "test")):
        if (copies := run.near_copies(role)) and len(copies.rows):
            effect = "so its rates are too good" if len(copies.rows) == len(copies.searched) else "and are left out"
            share = f"{len(copies.rows):,} of {len(copies.searched):,}"
            yield f"{share} {title} {run.data.noun}s seem to be near-copies of training ones, {effect}. Run again."


def _training(run: Run, row: Row, selection: Selection) -> Iterator[str]:
    spec, data, train, best = run.spec, run.data, run.data.sets[Role.TRAIN], selection.criterion
    settings = ", ".join(f"{key} = {value}" for key, value in {**spec.recipe, **spec.params}.items())
    yield f"The method is {spec.model.method}, with {settings}. Tuning: {spec.tuning}."
    if row.trained:
        seeds = f"seed {spec.seed} among {counted(len(row.stored), 'seed')}"
        chosen = (
            f"It has its last epoch, and {seeds} was"
            if selection == Selection.LAST
            else f"The epoch, and {seeds}, were"
        )
        learned = f"It learned from {counted(train.count, data.noun)} of {train.origin}."
        yield f"{learned} {chosen} chosen by the best {best}. No test {data.noun} chose anything."
    else:
        among = (
            f" Among {len(row.stored)} checkpoints, number {spec.seed} had the best {best}." if row.stored[1:] else ""
        )
        yield f"The model is used as it was given.{among}"
    yield from [*wording.pretraining([row]), *data.caveats(with_absences=False)]
    yield f"Made by uncertainty-bench {__version__} on {run.provenance['device']}; run {spec.key}."
