"""Tuned rows beside their defaults, with each search's budget and history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bench import Column, Comparison, Figure, Report, Results, Search, Table, figures, tables, wording

if TYPE_CHECKING:
    import matplotlib.figure

HISTORY = (
    "each trial's validation value, on each row's own scale. The line is the best so far, and the ring the chosen "
    "trial. A cross is collapsed or below the accuracy floor"
)


class Tuning(Report):
    name = "tuning"
    label = "Tuning"
    order = 19

    def build(self, results: Results) -> Iterator[Table | Figure]:
        view = results.view
        for comparison in results.comparisons:
            names = {row.name for row in comparison.rows}
            on_data = (each for each in results.searches if each.data == comparison.data.key)
            if not (searches := [each for each in on_data if {each.row, f"{each.row}-tuned"} & names]):
                continue
            order = [name for each in searches for name in (each.row, f"{each.row}-tuned")]
            paired = replace(comparison, rows=[row for name in order for row in comparison.rows if row.name == name])
            for_ood = any(each.objective == "auroc" for each in searches)
            selection = comparison.selection if for_ood else comparison.shipped_selection
            title = wording.caption(comparison, "tuned beside default rows, on the test sets", selection)
            stale, name = list(edited_since(searches, paired)), comparison.name
            yield tables.metric_table(f"{name}-tuned", title, paired, selection, view.metrics, view.digits, notes=stale)
            summary = tables.search_table(f"{name}-searches", comparison.data.label, searches, view.digits)
            yield replace(summary, notes=[*stale, *summary.notes])
            caption = " ".join([wording.caption(comparison, HISTORY), *tables.trial_notes(s.best for s in searches)])
            yield Figure(f"search-history-{name}", caption, history(searches, comparison))
            yield trials(searches, comparison, view.digits)


def edited_since(searches: Sequence[Search], comparison: Comparison) -> Iterator[str]:
    for search in searches:
        rows = (row for row in comparison.rows if row.name == f"{search.row}-tuned")
        if any(run.spec.code != search.code for row in rows for run in row.done):
            yield f"The code of {search.label} has changed since its search: tune it again."


def history(searches: Sequence[Search], comparison: Comparison) -> "matplotlib.figure.Figure":
    labels = [each.label + (" §" if each.best and each.best.is_below_chance else "") for each in searches]
    titles = [
        f"{label}: {comparison.metrics[each.objective].title}" for label, each in zip(labels, searches, strict=True)
    ]
    figure, every = figures.panels(titles, min(4, len(titles)), 1.5, "trial")
    for search, axes in zip(searches, every, strict=True):
        sign = 1 if comparison.metrics[search.objective].higher_is_better else -1
        numbers = np.arange(1, len(search.trials) + 1)
        values = np.array([trial.measured.get(search.objective, np.nan) for trial in search.trials])
        eligible = np.array([trial.eligible for trial in search.trials])
        axes.plot(numbers[eligible], values[eligible], "o", color=figures.ID_COLOUR, markersize=3)
        axes.plot(numbers[~eligible], values[~eligible], "x", color=figures.GREY, markersize=4)
        best = sign * np.fmax.accumulate(np.where(eligible, sign * values, np.nan))
        axes.step(numbers, best, where="post", color=figures.OOD_COLOUR, linewidth=1)
        if chosen := search.best:
            axes.plot(chosen.number, values[chosen.number - 1], "o", color=figures.OOD_COLOUR, fillstyle="none", ms=9)
        axes.margins(0.08, 0.15)
        axes.set_xticks(sorted({1, (len(numbers) + 1) // 2, len(numbers)}))
    return figure


def trials(searches: Sequence[Search], comparison: Comparison, digits: int) -> Table:
    shown = [*dict.fromkeys(each.objective for each in searches), "accuracy"]
    columns = [
        Column("Method", align="left"),
        Column("Trial"),
        *(Column(comparison.metrics[each].title) for each in shown),
    ]
    columns += [Column("Setting", align="left"), Column("Note", align="left")]
    lines = [
        [
            search.label,
            str(trial.number),
            *(tables.trial_cell(trial, each, digits) for each in shown),
            trial.setting,
            trial.note,
        ]
        for search in searches
        for trial in search.trials
    ]
    ranges = [f"{each.label}: {'; '.join(f'{k} from {v}' for k, v in each.ranges.items())}." for each in searches]
    title = wording.caption(comparison, "every trial")
    flags = tables.trial_notes(trial for search in searches for trial in search.trials)
    return Table(f"{comparison.name}-trials", title, columns, lines, notes=[*flags, *ranges], folded=True)
