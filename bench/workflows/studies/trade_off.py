"""The study `lambda`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.core.blocks import Block, Column, Figure, Table
from bench.core.parameters import parameters_of
from bench.core.roles import Role, Selection
from bench.reporting import figures, wording
from bench.results.comparisons import Comparison
from bench.results.measures import METRICS
from bench.results.rows import Row
from bench.results.runs import Run
from bench.workflows.studies.readings import StudyTable, mean_uncertainties
from bench.workflows.studies.study import Condition, Study, StudyPage

LAMBDAS = (0.0, 0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
SELECTION = Selection.ID_ONLY
SHOWN = {
    **{name: METRICS[name].title for name in ("accuracy", "ece", "nll", "auroc")},
    "epistemic": "Epistemic, ID",
    "ood_epistemic": "Epistemic, OOD",
}


def trade_off(study: Study) -> StudyPage:
    """AE-DNN's accuracy, calibration and OOD detection as λ goes from 0 towards 1."""
    pair, methods = study.pair(), study.methods(["ae-dnn-gen", "ae-dnn-av"])
    for name in methods:
        if "lam" not in parameters_of(study.rows.method_of(name).plugin):
            raise BenchError(f"{name} has no parameter `lam` to vary. Use --methods ae-dnn-gen,ae-dnn-av.")
    if not pair.test_ood:
        raise BenchError(f"the pair {pair.name!r} has no OOD test set, which this study needs. Give it a `test_ood`.")
    places = [(name, lam) for name in methods for lam in LAMBDAS]
    trees = [study.varied(name, "lam", lam, pair) for name, lam in places]
    (comparison,) = study.run([Condition(study.data(pair), trees)])
    labels = {name: study.rows.resolve(name, pair).label for name in methods}
    readings, labelled, curves = StudyTable(), [], dict[str, Row]()
    for (name, lam), row in zip(places, comparison.rows, strict=True):
        readings.add("lambda", lam, row, _read, name)
        labelled.append(replace(row, label=f"{labels[name]}, λ = {lam:g}"))
        curves.setdefault(name, replace(row, name=name, label=labels[name]))
    comparison = replace(comparison, rows=labelled)
    lead = f"{comparison.data.label}, {counted(study.grid.seeds, 'seed')}, each at {SELECTION.description}."
    sections = {
        "From likelihood alone to flatness alone": partial(_blocks, comparison, list(curves.values()), readings)
    }
    return StudyPage("What λ controls", lead, sections, readings.lines)


def _read(run: Run) -> dict[str, float]:
    ood_set = run.data.ood_sets[0]
    measured = {m.metric: m.value for m in run.measurements if m.selection == SELECTION and m.ood_set in ("", ood_set)}
    unknown = mean_uncertainties(run, SELECTION, [Role.ood_test(ood_set)], "ood_")
    return measured | mean_uncertainties(run, SELECTION) | unknown


def _blocks(comparison: Comparison, rows: list[Row], readings: StudyTable) -> Iterator[Block]:
    figure, every = figures.panels(list(SHOWN.values()), 3, 1.7, "λ", legend_width=1.7)
    for metric, axes in zip(SHOWN, every, strict=True):
        for row in rows:
            readings.plot(axes, "lambda", row.name, metric, LAMBDAS, **figures.style_of(row))
    figures.row_legend(figure, rows)
    subject = f"test results against λ, with {comparison.data.ood_sets[0]} as OOD. A band spans the seeds"
    if collapsed := [row.label for row in comparison.rows if row.collapsed(SELECTION)]:
        subject += f". A low ECE means nothing where a network collapsed to one class: {'; '.join(collapsed)}"
    if faulty := [row.label for row in comparison.rows if row.score_faults(SELECTION)]:
        subject += f". The score is worse than chance or constant on validation data (§) in: {'; '.join(faulty)}"
    yield Figure("lambda", wording.caption(comparison, subject), figure)
    lines = [
        [wording.flagged(each, SELECTION), *(readings.summary("lambda", row.name, metric, lam) for metric in SHOWN)]
        for (row, lam), each in zip(itertools.product(rows, LAMBDAS), comparison.rows, strict=True)
    ]
    columns = [Column("Method", align="left"), *map(Column, SHOWN.values())]
    notes = [*wording.caveats(comparison, SELECTION), "With several seeds: mean ± sample standard deviation."]
    yield Table("lambda", wording.caption(comparison, "test results at each λ"), columns, lines, notes=notes)
