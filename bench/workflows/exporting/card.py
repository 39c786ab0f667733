"""The model card of an export."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench import __version__, curves
from bench.common.words import counted, listed, some
from bench.core.predictions import Predictions
from bench.core.report import Column, Table
from bench.core.roles import Role, Selection
from bench.reporting import wording
from bench.reporting.layout import TableLayout
from bench.reporting.markdown import escape, table_to_markdown
from bench.reporting.nouns import of_samples
from bench.results.bound import Bound
from bench.results.measures import METRICS, SCORE_FAULTS, collapse_of
from bench.results.rows import Row
from bench.results.runs import Run
from bench.results.verdicts import Rate, Thresholds, rates, unknown_score
from bench.workflows.exporting.package import ModelInfo

_VALUES = {
    "epistemic": "epistemic value",
    "score": "OOD score",
    "aleatoric": "aleatoric value",
    "doubt": "value 1 − max p",
}
_FEW_IMAGES = 100
_OUT_OF_RANGE = (
    "A sample is also unknown if a value is missing or not finite, or lies outside its training range by more than "
    "that range's width."
)


def rates_table(run: Run, selection: str, thresholds: Thresholds) -> Table:
    lines, headings = list[list[str]](), {}
    for title, made in _sets(run, selection):
        headings[len(lines)] = title
        for name, rate in rates(made, thresholds).items():
            shown = {"errors": "wrong, of all", "reliable errors": "wrong, of the reliable"}.get(name, name)
            lines.append([shown, rate.share, rate.count, rate.interval])
    columns = [Column("Answers", align="left"), *map(Column, ("Share", "Count", "95% interval"))]
    notes = list(_cautions(run, selection))
    return Table("rates", "The rates that the thresholds reach.", columns, lines, notes=notes, headings=headings)


def bound_sentences(run: Run, selection: str, thresholds: Thresholds, bound: Bound) -> list[str]:
    noun, sets = run.data.noun, run.spec.evaluations[Selection(selection)]
    calibration, rate = run.predictions(selection, Role.CALIBRATION), f"{100 * bound.max_error:g}%"
    backing = counted(len(calibration.labels), f"calibration {noun}")
    if calibration.groups is not None:
        backing += f" in {counted(len(np.unique(calibration.groups)), 'group')}"
    if bound.ood_share:
        strange = [run.data.sets[role] for role in sets if role.stage == Role.CALIBRATION and role.is_ood]
        backing += f" and {sum(each.count for each in strange):,} OOD ones of {listed(each.origin for each in strange)}"
        claim = (
            f"If up to {100 * bound.ood_share:g}% of the {noun}s are OOD, then with 95% confidence at most {rate} "
            f"of the reliable answers are wrong. A reliable answer to an OOD {noun} counts as wrong."
        )
    else:
        claim = (
            f"Among {noun}s of the known classes, with 95% confidence, at most {rate} of the reliable answers are "
            f"wrong. If other {noun}s can arrive, export with --ood-share to count the answers to those too."
        )
    return [
        f"{claim} It accepts {rates(run.predictions(selection), thresholds)['reliable']} of the ID test {noun}s.",
        f"The bound rests on {backing}, which chose nothing else. It holds for new {noun}s that are drawn as those "
        "were, with the same classes in the same shares, and it takes their labels as right. It is a bound on all "
        f"classes together, and not on each. {noun.capitalize()}s that share a source are taken to be in one group: "
        "near-copies are looked for, and any other relatives must have been named in a column `group`.",
    ]


def model_card(
    run: Run, row: Row, selection: str, info: ModelInfo, why: Sequence[str], plugins: Sequence[Path], *, onnx: bool
) -> str:
    spec, data, limits, noun = run.spec, run.data, info.thresholds, info.noun
    settings = ", ".join(f"{key} = {value}" for key, value in {**spec.recipe, **spec.params}.items())
    best, seeds = Selection(selection).criterion, f"seed {spec.seed} among {counted(len(row.stored), 'seed')}"
    chosen = f"The epoch, and {seeds}, were chosen"
    if selection == Selection.LAST:
        chosen = f"It has its last epoch, and {seeds} was chosen"
    measured = [
        f"{METRICS[m.metric].label}{f' on {m.ood_set}' if m.ood_set else ''} {wording.number(m.value, 3)}"
        + (f" (§ {m.note})" if m.ood_set and m.note in SCORE_FAULTS else "")
        for m in run.measurements
        if m.selection == selection and m.metric in ("ece", "nll", "brier", "auroc", "set_size") and not m.shift
    ]
    parts = [
        f"# {escape(spec.label)} on {escape(data.label)}",
        escape(f"It sorts {noun}s into {listed(info.classes)}, and says how far to trust each answer."),
        *_usage(info, plugins),
        *map(escape, why),
        "## Verdicts",
        f"- **unknown**: the {_VALUES[limits.unknown_by]} is above {limits.unknown:.6g}.\n"
        f"- **ambiguous**: otherwise, the {_VALUES[limits.ambiguous_by]} is above {limits.ambiguous:.6g}.\n"
        "- **reliable**: neither.",
        f"The threshold of unknown keeps {100 * limits.keep:g}% of the ID validation {noun}s, and so does that of "
        "ambiguous unless the errors are bounded. Both can be edited in `model.json`, which ends any bound.",
        *([_OUT_OF_RANGE] if info.vectors else []),
        table_to_markdown(TableLayout.of(rates_table(run, selection, limits))).strip(),
        escape(f"On the test sets: {', '.join(measured)}."),
        *_prediction_sets(run, selection),
        "## Input",
        *_input(info, onnx=onnx),
        "## Training",
        escape(f"The method is {spec.model.method}, with {settings}. Tuning: {spec.tuning}."),
        escape(
            f"It learned from {counted(data.sets[Role.TRAIN].count, noun)} of {data.sets[Role.TRAIN].origin}. "
            f"{chosen} by the best {best}. No test {noun} chose anything."
            if row.trained
            else f"The model is used as it was given. Among {counted(len(row.stored), 'checkpoint')}, number "
            f"{spec.seed} had the best {best}."
        ),
        *map(escape, [*wording.pretraining([row]), *data.caveats(with_absences=False)]),
        escape(f"Made by uncertainty-bench {__version__} on {run.provenance['device']}; run {spec.key}."),
    ]
    return "\n\n".join(parts) + "\n"


def _usage(info: ModelInfo, plugins: Sequence[Path]) -> Iterator[str]:
    """Only the files' names are given, since the card travels to other machines."""
    options = "".join(f" --plugins {shlex.quote(file.name)}" for file in plugins)
    yield f"```sh\nbench predict THIS_FOLDER {'FILE' if info.vectors else 'IMAGES'}{options}\n```"
    if plugins:
        yield (
            f"This folder holds no code, and the model needs {escape(listed(file.name for file in plugins))}. Bring "
            "that code, with any local modules that it imports, and give each file's path to `--plugins`, or to "
            "`plugins=` of `bench.load_model`."
        )


def _sets(run: Run, selection: str) -> Iterator[tuple[str, Predictions]]:
    for role, title in ((Role.VAL, "ID validation"), (Role.TEST, "ID test")):
        whole, fresh = run.predictions(selection, role), run.without_copies(selection, role)
        yield f"{title}, without near-copies" if len(fresh.score) < len(whole.score) else title, fresh
    for role in run.spec.evaluations[Selection(selection)]:
        # The remade corruptions are too many for a card.
        if role.ood_set or (role.shift and run.data.sets[role].origin != "Corruptions"):
            yield (
                f"OOD test: {role.ood_set}" if role.ood_set else f"Shifted: {role.shift}",
                run.predictions(selection, role),
            )


def _prediction_sets(run: Run, selection: str) -> Iterator[str]:
    if (test := run.without_copies(selection, Role.TEST)).sets is not None and "alpha" in run.spec.params:
        hits = test.sets[np.arange(len(test.labels)), test.labels]
        covered = Rate(hits, np.ones_like(hits), test.groups)
        yield (
            f"The column `set` has a conformal prediction set. For {run.data.noun}s like the validation ones, it holds "
            f"the true class with a probability of {1 - run.spec.params['alpha']:g}; on the test set it did for "
            f"{covered}. An empty set misses. The verdict ignores the set."
        )


def _input(info: ModelInfo, *, onnx: bool) -> Iterator[str]:
    if info.vectors:
        columns, shape = info.vectors.columns, f"N×{info.channels}, not yet standardised"
        yield escape(f"A sample is {counted(len(columns), 'number')}: {some(columns, 12)}.")
        yield "Give them as they are. The model scales them as in training, with the figures in `model.json`."
    else:
        colour, shape = (
            "RGB" if info.channels == 3 else "grey",
            f"N×{info.channels}×{info.resize.size}×{info.resize.size}",
        )
        steps = f"turned upright, flattened on white and {info.resize.describe()}"
        yield f"An image is {steps}. It enters as {colour} in [0, 1]."
    if onnx:
        yield (
            f"`model.onnx` takes such {info.noun}s as `x` (float32, {shape}). It gives `probs`, `score`, the "
            "method's other values, and `verdict`: 0 for reliable, 1 for ambiguous and 2 for unknown."
        )


def _cautions(run: Run, selection: str) -> Iterator[str]:
    validation, noun = run.predictions(selection, Role.VAL), run.data.noun
    if collapse := collapse_of(validation):
        yield f"This network has learnt nothing ({collapse}): do not use it."
    elif fault := run.verdict_fault(selection):
        yield f"Do not rely on the verdict unknown: {fault}."
    if np.allclose(unknown_score(validation), curves.one_minus_max(validation.probs)):
        yield (
            f"This row's OOD score is 1 − max p, so it cannot tell unknown {noun}s from ambiguous ones, and calls the "
            "most doubtful unknown. To tell them apart, export a row such as knn."
        )
    yield from map(of_samples(run.data.class_names), run.notes) if run.data.vectors else run.notes
    if validation.groups is not None:
        yield f"The intervals take each group as one independent unit, and allow for any dependence among its {noun}s."
    for role, title in ((Role.VAL, "validation"), (Role.TEST, "test")):
        if (copies := run.near_copies(role)) and len(copies.rows):
            effect = "so its rates are too good" if len(copies.rows) == len(copies.searched) else "and are left out"
            share = f"{len(copies.rows):,} of {len(copies.searched):,}"
            yield f"{share} {title} {noun}s seem to be near-copies of training ones, {effect}. Run again."
    if (count := len(run.without_copies(selection, Role.VAL).score)) < _FEW_IMAGES:
        yield f"The thresholds rest on {counted(count, f'validation {noun}')}, so they are rough."
    if run.data.ood_sets:
        yield f"The OOD rates hold for {noun}s like these sets'. Other unknown {noun}s may well pass as reliable."
    else:
        yield f"No OOD {noun}s were tested, so how often unknown ones are caught is not known."
