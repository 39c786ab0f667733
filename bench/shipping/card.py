"""The model card of an export."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bench import curves
from bench.common.words import counted, listed
from bench.core.blocks import Column, Table
from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.nets.plain import ReadyNetwork
from bench.plugins.registry import LoadedPlugin
from bench.shipping.candidate import Candidate
from bench.shipping.package import ModelInfo
from bench.shipping.verdicts import Rate, Thresholds, rates, unknown_score
from bench.typesetting.layout import TableLayout
from bench.typesetting.markdown import escape, table_to_markdown

_VALUES = {
    "epistemic": "epistemic value",
    "score": "OOD score",
    "aleatoric": "aleatoric value",
    "one_minus_max": "value 1 − max p",
}
_FEW_SAMPLES = 100
_GROUPS_IN_FILES = "near-copies are looked for, and any other relatives must have been named in a column called group."
_GROUPS_IN_MEMORY = (
    "equal samples count as one, and any other relatives must have been named under the key group. The model itself "
    "must not have been trained or chosen on these samples."
)


def rates_table(candidate: Candidate, thresholds: Thresholds) -> Table:
    lines, headings = list[list[str]](), {}
    for title, made in _sets(candidate):
        headings[len(lines)] = title
        for name, rate in rates(made, thresholds).items():
            shown = {"errors": "wrong, of all", "reliable errors": "wrong, of the reliable"}.get(name, name)
            lines.append([shown, rate.share, rate.count, rate.interval])
    columns = [Column("Answers", align="left"), *map(Column, ("Share", "Count", "95% interval"))]
    notes = list(_cautions(candidate))
    return Table("rates", "The rates that the thresholds reach.", columns, lines, notes=notes, headings=headings)


def reasons(candidate: Candidate, info: ModelInfo) -> list[str]:
    """Sentences on the choice of the row, and on the bound."""
    if not (bound := info.bound):
        return list(candidate.why)
    noun, sets, thresholds = candidate.data.noun, candidate.predictions, info.thresholds
    calibration, rate = sets[Role.CALIBRATION], f"{100 * bound.max_error:g}%"
    backing = counted(len(calibration.labels), f"calibration {noun}")
    if calibration.groups is not None:
        backing += f" in {counted(len(np.unique(calibration.groups)), 'group')}"
    if bound.ood_share:
        ood_sets = [candidate.data.sets[role] for role in sets if role.stage == Role.CALIBRATION and role.is_ood]
        backing += (
            f" and {sum(each.count for each in ood_sets):,} OOD ones of {listed(each.origin for each in ood_sets)}"
        )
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
        *candidate.why,
        f"{claim} It accepts {rates(sets[Role.TEST], thresholds)['reliable']} of the ID test {noun}s.",
        f"The bound rests on {backing}, which chose nothing else. It holds for new {noun}s that are drawn as those "
        "were, with the same classes in the same shares, and it takes their labels as right. It is a bound on all "
        f"classes together, and not on each. {noun.capitalize()}s that share a source are taken to be in one group: "
        + (_GROUPS_IN_MEMORY if candidate.data.kind.needs_model else _GROUPS_IN_FILES),
    ]


def model_card(candidate: Candidate, info: ModelInfo, plugins: Sequence[LoadedPlugin[Any]], *, onnx: bool) -> str:
    limits, noun = info.thresholds, info.kind.noun
    about_input, graph_input = info.kind.card(info.shape)
    graph = (
        f"`model.onnx` takes such {noun}s as {graph_input}. It gives `probs`, `score`, the "
        "method's other values, and `verdict`: 0 for reliable, 1 for ambiguous and 2 for unknown."
    )
    is_off = limits.ambiguous_by == "one_minus_max" and limits.ambiguous >= 1
    ambiguous = "never" if is_off else f"otherwise, the {_VALUES[limits.ambiguous_by]} is above {limits.ambiguous:.6g}"
    parts = [
        f"# {escape(candidate.label)} on {escape(candidate.data.label)}",
        escape(_headline(candidate, info)),
        escape(f"It sorts {noun}s into {listed(info.classes)}, and says how far to trust each answer."),
        *_usage(info, plugins),
        *map(escape, reasons(candidate, info)),
        "## Verdicts",
        f"- **unknown**: the {_VALUES[limits.unknown_by]} is above {limits.unknown:.6g}.\n"
        f"- **ambiguous**: {ambiguous}.\n"
        "- **reliable**: neither.",
        f"The threshold of unknown keeps {100 * limits.keep:g}% of the ID validation {noun}s, and so does that of "
        "ambiguous unless the errors are bounded. Both can be edited in `model.json`, which ends any bound.",
        table_to_markdown(TableLayout.of(rates_table(candidate, limits))).strip(),
        escape(f"On the test sets: {', '.join(candidate.measured)}."),
        *_prediction_sets(candidate),
        "## Input",
        *map(escape, about_input),
        *([graph] if onnx else []),
        "## Training",
        *map(escape, candidate.training),
    ]
    return "\n\n".join(parts) + "\n"


def _headline(candidate: Candidate, info: ModelInfo) -> str:
    found = rates(candidate.predictions[Role.TEST], info.thresholds)
    answered, wrong = found["reliable"], found["reliable errors"]
    if not wrong.counted.any():
        return f"It answers none of the ID test {info.kind.noun}s as reliable."
    bound = f" The bound is {100 * info.bound.max_error:g}%." if info.bound else ""
    return (
        f"It answers {answered.share} of the ID test {info.kind.noun}s as reliable, and {wrong.share} of those answers "
        f"are wrong ({wrong.count}; 95% interval {wrong.interval}).{bound}"
    )


def _usage(info: ModelInfo, plugins: Sequence[LoadedPlugin[Any]]) -> Iterator[str]:
    """Only the files' names are given, since the card travels to other machines."""
    files = sorted({found.file.name for found in plugins if not found.given})
    classes = [found.plugin.__name__ for found in plugins if found.given and not issubclass(found.plugin, ReadyNetwork)]
    if info.kind.needs_model or classes:
        arguments = ", model" * info.kind.needs_model
        arguments += f", plugins=[{', '.join([*map(repr, files), *classes])}]" if files or classes else ""
        yield f"```python\nbench.load_model(THIS_FOLDER{arguments}).predict(samples)\n```"
    else:
        options = "".join(f" --plugins {shlex.quote(name)}" for name in files)
        yield f"```sh\nbench predict THIS_FOLDER {info.kind.placeholder}{options}\n```"
    if info.kind.needs_model:
        yield f"`model` is the {escape(info.model.input.backbone)} that was evaluated."
    if files or classes:
        yield (
            f"This folder holds no code, and the model needs {escape(listed([*files, *classes]))}. Bring "
            "that code, with any local modules that it imports, and give each file's path to `--plugins`, or to "
            "`plugins=` of `bench.load_model`."
        )


def _sets(candidate: Candidate) -> Iterator[tuple[str, Predictions]]:
    for role, title in ((Role.VAL, "ID validation"), (Role.TEST, "ID test")):
        made = candidate.predictions[role]
        yield f"{title}, without near-copies" if len(made.score) < candidate.data.sets[role].count else title, made
    for role, made in candidate.predictions.items():
        if role.ood_set or role.shift:
            yield f"OOD test: {role.ood_set}" if role.ood_set else f"Shifted: {role.shift}", made


def _prediction_sets(candidate: Candidate) -> Iterator[str]:
    test, params = candidate.predictions[Role.TEST], candidate.model.params
    if test.sets is not None and "alpha" in params:
        hits = test.sets[np.arange(len(test.labels)), test.labels]
        yield (
            f"The column `set` has a conformal prediction set. For {candidate.data.noun}s like the validation ones, it "
            f"holds the true class with a probability of {1 - params['alpha']:g}; on the test set it did for "
            f"{Rate(hits, np.ones_like(hits), test.groups)}. An empty set misses. The verdict ignores the set."
        )


def _cautions(candidate: Candidate) -> Iterator[str]:
    validation, noun = candidate.predictions[Role.VAL], candidate.data.noun
    yield from candidate.cautions
    if np.allclose(unknown_score(validation), curves.one_minus_max(validation.probs)):
        yield (
            f"This row's OOD score is 1 − max p, so it cannot tell unknown {noun}s from ambiguous ones, and calls the "
            "most doubtful unknown. To tell them apart, export a row such as knn."
        )
    if validation.groups is not None:
        yield f"The intervals take each group as one independent unit, and allow for any dependence among its {noun}s."
    if (count := len(validation.score)) < _FEW_SAMPLES:
        yield f"The thresholds rest on {counted(count, f'validation {noun}')}, so they are rough."
    if candidate.data.ood_sets:
        yield f"The OOD rates hold for {noun}s like these sets'. Other unknown {noun}s may well pass as reliable."
    else:
        yield f"No OOD {noun}s were tested, so how often unknown ones are caught is not known."
