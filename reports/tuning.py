"""Tuned rows beside their defaults, with each search's budget and history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bench import Column, Comparison, Figure, Question, Report, Results, Search, Table, figures, tables, wording

HISTORY = (
    "each trial's validation value, on each row's own scale. The line is the best so far, and the ring the chosen "
    "trial. A cross is collapsed or below the accuracy floor"
)


class Tuning(Report):
    name = "tuning"
    label = "Tuning"
    order, question = 73, Question.PROTOCOL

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
            metrics = comparison.main_metrics
            yield tables.metric_table(f"{name}-tuned", title, paired, selection, metrics, view.digits, notes=stale)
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


def history(searches: Sequence[Search], comparison: Comparison) -> "figures.Figure":
    figure, every = figures.panels([""] * len(searches), min(4, len(searches)), 1.5, "trial")
    for search, axes in zip(searches, every, strict=True):
        metric, flag = comparison.metrics[search.objective], " §" if search.best and search.best.is_below_chance else ""
        axes.set_title(f"{search.label}{flag}: {metric.title}", fontsize="medium")
        sign = 1 if metric.higher_is_better else -1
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
    columns = [Column("Method", align="left"), Column("Trial"), *(Column(comparison.metrics[m].title) for m in shown)]
    columns += [Column("Setting", align="left"), Column("Note", align="left")]
    lines = []
    for search in searches:
        for trial in search.trials:
            values = (tables.trial_cell(trial, metric, digits) for metric in shown)
            lines.append([search.label, str(trial.number), *values, trial.setting, trial.note])
    ranges = [f"{each.label}: {'; '.join(f'{k} from {v}' for k, v in each.ranges.items())}." for each in searches]
    title = wording.caption(comparison, "every trial")
    flags = tables.trial_notes(trial for search in searches for trial in search.trials)
    return Table(f"{comparison.name}-trials", title, columns, lines, notes=[*flags, *ranges], folded=True)
