"""The study `disentangle`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bench import metrics, stats
from bench.common.errors import BenchError
from bench.common.words import counted, listed
from bench.core.blocks import Block, Cell, Column, Figure, Table, Text
from bench.core.roles import Role, Selection
from bench.planning.trees import RowTree
from bench.reporting import figures, wording
from bench.results.comparisons import Comparison
from bench.results.rows import Row
from bench.results.runs import Run
from bench.workflows.studies.causes import HELD_OUT, Causes
from bench.workflows.studies.readings import KINDS, StudyTable, absences, mean_uncertainties, rank_correlation
from bench.workflows.studies.study import Condition, Study, StudyPage

SELECTION = Selection.ID_ONLY
METHODS = ("ordinary", "ensembles", "dropout", "edl", "pn-gen", "ae-dnn-gen", "pn-av", "ae-dnn-av")


@dataclass(frozen=True)
class Cause:
    title: str
    axis: str
    levels: tuple[float, ...]
    should_move: str


CAUSES = {
    "label_noise": Cause("Label noise", "share of labels redrawn", (0, 0.2, 0.4), "aleatoric"),
    "less_data": Cause("Less data", "share of training images removed", (0, 0.5, 0.9), "epistemic"),
    "held_out": Cause("Classes held out", "share of classes held out", (0, 0.2, 0.4), "epistemic"),
}
METHOD = (
    "The change in the mean value over the same ID test images, from the unchanged data to the strongest level: the "
    "mean over seeds, with its uncorrected 95% t interval. Bold marks an interval that excludes zero. With less data "
    "the epochs are raised, so that about as many images are seen. Test labels are never redrawn, and the test images "
    "of held-out classes still count. A method that separates the two raises the value marked * and leaves the other."
)


def disentangle(study: Study) -> StudyPage:
    """Which uncertainty responds to label noise, to less data, and to classes held out."""
    pair = study.pair()
    trees = study.trees(study.methods(METHODS), pair)
    base = study.data(pair)
    if base.info.classes < 3:
        raise BenchError(f"holding classes out needs at least three, and {pair.name!r} has two. Choose another pair.")
    causes = Causes(base, study.folder.prepared)
    conditions = {(name, level): Condition(base, trees) for name, cause in CAUSES.items() for level in cause.levels}
    for name, level in conditions:
        if level:
            longer = [_longer(tree, 1 / (1 - level)) for tree in trees] if name == "less_data" else trees
            conditions[name, level] = Condition(getattr(causes, name)(level), longer)
    distinct = {each.data.info.key: each for each in conditions.values()}
    found = dict(zip(distinct, study.run(list(distinct.values())), strict=True))
    readings, unchanged = StudyTable(), found[base.info.key]
    for (name, level), condition in conditions.items():
        for row in found[condition.data.info.key].rows:
            readings.add(name, level, row, _read)
    for row in unchanged.rows:
        readings.add("correlation", 0, row, _correlations)
    notes = [*absences(found.values()), *wording.recipe_notes(unchanged), *base.info.caveats()]
    sections = {
        "Which value responds to which cause": partial(_answers, unchanged, readings, notes),
        "Do the two values differ?": partial(_correlation_table, unchanged, readings, notes),
    }
    lead = f"{base.info.label}, {counted(study.grid.seeds, 'seed')}, each at {SELECTION.description}."
    return StudyPage("Are aleatoric and epistemic uncertainty separated?", lead, sections, readings.lines)


def _longer(tree: RowTree, factor: float) -> RowTree:
    recipe = replace(tree.row.recipe, epochs=round(tree.row.recipe.epochs * factor))
    gan = replace(tree.row.gan, epochs=round(tree.row.gan.epochs * factor))
    parents = [_longer(parent, factor) for parent in tree.parents]
    return replace(tree, row=replace(tree.row, recipe=recipe, gan=gan), parents=parents)


def _read(run: Run) -> dict[str, float]:
    test = run.predictions(SELECTION)
    roles = [role for role in (Role.TEST, HELD_OUT) if role in run.data.sets]
    return mean_uncertainties(run, SELECTION, roles) | {"accuracy": metrics.accuracy(test.probs, test.labels)}


def _correlations(run: Run) -> dict[str, float]:
    sets = [run.predictions(SELECTION, role) for role in (Role.TEST, *map(Role.ood_test, run.data.ood_sets))]
    pooled = [None if getattr(sets[0], k) is None else np.concatenate([getattr(s, k) for s in sets]) for k in KINDS]
    return {"id": rank_correlation(sets[0].aleatoric, sets[0].epistemic), "id_and_ood": rank_correlation(*pooled)}


def change(readings: StudyTable, cause: str, row: str, kind: str) -> stats.Difference:
    before, after = (readings.seeds(cause, row, kind, CAUSES[cause].levels[index]) for index in (0, -1))
    seeds = [seed for seed in before if seed in after]
    return stats.paired([after[seed] for seed in seeds], [before[seed] for seed in seeds])


def changes(readings: StudyTable, labels: Mapping[str, str], caption: str, notes: Sequence[str]) -> Table:
    columns = [Column("Method", align="left"), Column("Value", align="left")]
    columns += [Column(f"{cause.title} ({cause.levels[-1]:.0%})") for cause in CAUSES.values()]
    lines: list[list[Cell | str]] = [
        [label if kind == KINDS[0] else "", kind, *(_cell(readings, cause, row, kind) for cause in CAUSES)]
        for row, label in labels.items()
        for kind in KINDS
    ]
    return Table("answers", caption, columns, lines, notes=[METHOD, *notes])


def _answers(unchanged: Comparison, readings: StudyTable, notes: Sequence[str]) -> Iterator[Block]:
    rows = unchanged.rows
    for row in rows:
        yield Text(_sentence(row, readings), lead=f"{row.label}.")
    caption = wording.caption(unchanged, "how far each cause moves each value")
    yield changes(readings, {row.name: row.label for row in rows}, caption, notes)
    places = [(kind, name) for kind in KINDS for name in CAUSES]
    titles = [CAUSES[name].title if kind == KINDS[0] else "" for kind, name in places]
    figure, every = figures.panels(titles, len(CAUSES), 1.9, legend_width=1.7)
    for (kind, name), axes in zip(places, every, strict=True):
        for row in rows:
            readings.plot(axes, name, row.name, kind, CAUSES[name].levels, **figures.style_of(row))
        axes.set_xlabel(CAUSES[name].axis if kind == KINDS[1] else "")
        axes.set_ylabel(f"mean {kind}" if name == "label_noise" else "")
    figures.row_legend(figure, rows)
    yield Figure("answers", wording.caption(unchanged, "each value against each cause. A band spans the seeds"), figure)


def _cell(readings: StudyTable, cause: str, row: str, kind: str) -> Cell:
    gap = change(readings, cause, row, kind)
    text = f"{wording.number(gap.mean, 3, signed=True)} {wording.interval(gap.low, gap.high, 3)}".strip()
    should_move = CAUSES[cause].should_move == kind and gap.n > 0
    return Cell(f"{text} *" if should_move else text, bold=gap.p <= stats.LEVEL)


def _sentence(row: Row, readings: StudyTable) -> str:
    parts = []
    for kind in KINDS:
        gaps = {cause.title.lower(): change(readings, name, row.name, kind) for name, cause in CAUSES.items()}
        if all(gap.n == 0 for gap in gaps.values()):
            parts.append(f"It has no {kind} value here.")
        elif all(gap.n < 2 for gap in gaps.values()):
            parts.append(f"One seed is too few to test its {kind} value.")
        else:
            clear = {title: gap.mean > 0 for title, gap in gaps.items() if gap.p <= stats.LEVEL}
            ways = {"rises": [t for t, up in clear.items() if up], "falls": [t for t, up in clear.items() if not up]}
            moves = ", and ".join(f"{way} with {listed(titles)}" for way, titles in ways.items() if titles)
            parts.append(f"Its {kind} value {moves or 'changes significantly with no cause'}.")
    return " ".join(parts)


def _correlation_table(unchanged: Comparison, readings: StudyTable, notes: Sequence[str]) -> Iterator[Block]:
    lines = [
        [row.label, *(readings.summary("correlation", row.name, metric, 0) for metric in ("id", "id_and_ood"))]
        for row in unchanged.rows
    ]
    about = "Near 1, the two values rank the images alike. Mean ± sample standard deviation."
    caption = wording.caption(unchanged, "Spearman's correlation of the aleatoric and the epistemic value")
    yield Table("correlation", caption, ["Method", "ID test images", "ID and OOD"], lines, notes=[about, *notes])
