"""The tables that several sections and commands share."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bench.common.words import counted, grouped
from bench.core.blocks import Cell, Column, Note, Table
from bench.core.families import RowFamily
from bench.core.roles import Role
from bench.reporting import wording
from bench.results.comparisons import Comparison
from bench.results.measures import BELOW_CHANCE, METRICS
from bench.results.rows import Row
from bench.store.searches import Search, Trial

__all__ = [
    "means",
    "metric_cells",
    "metric_columns",
    "metric_table",
    "row_table",
    "search_table",
    "seeds_column",
    "trial_cell",
    "trial_notes",
]

_SPREAD = "Mean ± sample standard deviation over n seeds, which all share one split{gan}."
_MARKS = {
    "best": "Bold is the best mean, and underline the second best.",
    "ties": (
        "Bold marks the best mean and every row that does not differ significantly from it (paired t-test over seeds "
        "at 5%, with Holm's correction over all pairs of rows). A row with one seed is not tested."
    ),
}
_MOST_HISTOGRAMS, _BINS = 3, 16
_HISTOGRAM = (
    "Scores, where drawn, is a histogram of the ranks of the first seed's OOD scores, ID above the line and OOD "
    "below. The less they overlap, the better."
)


def means(comparison: Comparison, name: str, subject: str, metrics: Sequence[str], *notes: str) -> Table:
    """`metric_table` under the leading selection, with the usual file name, caption and digits."""
    selection, digits = comparison.selection, comparison.style.digits
    caption = wording.caption(comparison, subject, selection)
    return metric_table(f"{comparison.name}-{name}", caption, comparison, selection, metrics, digits, notes=notes)


def metric_table(
    name: str,
    caption: str,
    comparison: Comparison,
    selection: str,
    metrics: Sequence[str],
    digits: int,
    *,
    notes: Sequence[str] = (),
    histograms: bool = False,
) -> Table:
    """A line for each row, with the mean ± standard deviation of each metric. Several OOD sets get a group each."""
    sets, places = ["", *comparison.data.ood_summary], {}
    shown = comparison.columns(metrics)
    for metric, ood_set in sorted(shown, key=lambda each: sets.index(each[1])) if len(sets) > 2 else shown:
        about = comparison.metrics[metric]
        group, title = (ood_set, about.full_title) if ood_set and len(sets) > 2 else (about.group, about.title)
        places[Column(title, group=group)] = metric, ood_set
    columns = metric_columns(comparison, selection, places, digits, histograms=histograms)
    return row_table(name, caption, comparison, selection, columns | seeds_column(comparison, selection), notes)


def metric_columns(
    comparison: Comparison,
    selection: str,
    places: Mapping[Column, tuple[str, str]],
    digits: int,
    *,
    histograms: bool = False,
) -> dict[Column, list[Cell]]:
    """The cells of each column, which `places` gives a metric and an OOD set. A histogram follows each set's AUROC."""
    data, style, columns = comparison.data, comparison.style, {}
    histograms &= style.histograms and bool(comparison.stored_rows) and len(data.ood_sets) <= _MOST_HISTOGRAMS
    for column, (metric, ood_set) in places.items():
        percent = comparison.in_percent(metric)
        cells = metric_cells(comparison, metric, selection, ood_set, digits, percent=percent)
        columns[replace(column, title=f"{column.title} (%)") if percent else column] = cells
        if histograms and metric == "auroc" and ood_set in data.ood_sets:
            columns[replace(column, title="Scores")] = [_histogram(row, selection, ood_set) for row in comparison.rows]
    return columns


def seeds_column(comparison: Comparison, selection: str) -> dict[Column, list[Cell]]:
    return {Column("n"): [Cell(wording.seeds_of(row.having(selection))) for row in comparison.rows]}


def metric_cells(
    comparison: Comparison, metric: str, selection: str, ood_set: str, digits: int, *, percent: bool = False
) -> list[Cell]:
    """A marked cell for each row. In percent, two of the `digits` stand before the point."""
    rows, scale, digits = comparison.rows, 100 if percent else 1, max(0, digits - 2) if percent else digits
    values = {row: [scale * each for each in row.values(metric, selection, ood_set)] for row in rows}
    if not comparison.metrics[metric].is_ranked:
        bold, second = list[Row](), list[Row]()
    elif comparison.style.mark == "ties":
        ranking = comparison.rank(metric, selection, ood_set)
        # A verdict needs at least one test that could be made.
        bold, second = [rows[each] for each in (ranking.best or 0, *ranking.tied) if ranking.differences], []
    else:
        # Means that read the same share their place, and if all do, none is marked.
        leading = (row for group in comparison.standing(metric, selection, ood_set) for row in group)
        equals = grouped((wording.number(statistics.fmean(values[row]), digits), row) for row in leading)
        bold, second, *_ = [*equals.values(), [], []] if len(equals) > 1 else [[], []]
    return [Cell(wording.mean_and_std(values[row], digits), bold=row in bold, underline=row in second) for row in rows]


def row_table(
    name: str,
    caption: str,
    comparison: Comparison,
    selection: str,
    columns: Mapping[Column, Sequence[Cell]],
    notes: Sequence[str] = (),
) -> Table:
    """The rows' labels before `columns`, with the caveats and the meaning of the marks below."""
    rows, cells = comparison.rows, [cell for column in columns.values() for cell in column]
    gan = " and one GAN" if any("gen" in row.spec.ood for row in rows) else ""
    barred = any(row.done and not row.can_lead(selection) for row in rows)
    legend = [
        _SPREAD.format(gan=gan) if any("±" in cell.text for cell in cells) else "With one seed there is no ±.",
        _MARKS[comparison.style.mark] if any(cell.bold for cell in cells) else "",
        "A row with † or a failed seed is never marked." if barred else "",
        _HISTOGRAM if any(cell.bars for cell in cells) else "",
        *notes,
    ]
    lines = list(zip([wording.flagged(row, selection) for row in rows], *columns.values(), strict=True))
    starts = (index for index, row in enumerate(rows) if index == 0 or row.family != rows[index - 1].family)
    titles = {RowFamily.TRAINED_WITH_OOD: f"Trained with OOD {comparison.data.noun}s"}
    headings = {at: titles.get(rows[at].family, rows[at].family) for at in starts if comparison.style.families}
    notes = [*wording.caveats(comparison, selection), " ".join(filter(None, legend))]
    keys, tags = [row.key for row in rows], {at: "custom" for at, row in enumerate(rows) if row.is_own}
    return Table(name, caption, ["Method", *columns], lines, notes=notes, headings=headings, keys=keys, tags=tags)


def search_table(name: str, label: str, searches: Sequence[Search], digits: int = 3) -> Table:
    """The default and the best trial of searches on the same data."""
    shown = [*dict.fromkeys(search.objective for search in searches), "accuracy"]
    columns = [Column("Method", align="left"), Column("Trials"), Column("Best")]
    columns += [Column(side, group=METRICS[metric].title) for metric in shown for side in ("Default", "Tuned")]
    lines = []
    for search in searches:
        best, failed = search.best, sum(trial.objective_value is None for trial in search.trials)
        count = f"{len(search.trials)} ({failed} failed)" if failed else str(len(search.trials))
        values = [trial_cell(side, metric, digits) for metric in shown for side in (search.trials[0], best)]
        lines.append([search.label, count, str(best.number) if best else "none", *values])
    notes = trial_notes(each for search in searches for each in (search.trials[0], search.best))
    notes += [f"{search.label}: {_outcome(search)}" for search in searches]
    notes += [f"The best trial has {rule}." for rule in dict.fromkeys(search.rule for search in searches)]
    budgets = sorted({len(search.trials) for search in searches})
    budget = f"Every row had {counted(budgets[0], 'trial')}" if len(budgets) == 1 else "The budgets differ"
    notes.append(f"{budget}, each with the seed 0. The best trial's values are optimistic: compare on the test sets.")
    return Table(name, f"{label}: the searches, on validation data.", columns, lines, notes=notes)


def trial_cell(trial: Trial | None, metric: str, digits: int) -> str:
    """A trial's value on validation data."""
    if trial is None:
        return "n/a"
    flag = " §" if metric == "auroc" and trial.is_below_chance else ""
    return wording.number(trial.measured.get(metric, math.nan), digits) + flag


def trial_notes(trials: Iterable[Trial | None]) -> list[str]:
    """What the mark of `trial_cell` means, if one of these has it."""
    flagged = any(each and each.is_below_chance for each in trials)
    return [Note(f"§ A trial with a {BELOW_CHANCE}.", "flag", flag=BELOW_CHANCE)] if flagged else []


def _outcome(search: Search) -> str:
    default, best = search.trials[0], search.best
    if best is None:
        return f"every trial failed. The first {default.note}"
    if not best.eligible:
        return f"{best.setting}. No trial reached the floor, so this is the most accurate one, {best.note}."
    if not default.eligible:
        return f"{best.setting}. The default could not win: {default.note.rstrip('.')}."
    return f"{best.setting}."


def _histogram(row: Row, selection: str, ood_set: str) -> Cell:
    if not row.stored or selection not in row.stored[0].spec.evaluations:
        return Cell("")
    both = [np.sort(row.stored[0].predictions(selection, role).score) for role in (Role.TEST, Role.ood_test(ood_set))]

    # On its own scale a score piles up in one bin. The two sets weigh the same here, as they do in an AUROC.
    def counts(scores: np.ndarray) -> list[int]:
        ranks = [np.searchsorted(each, scores, side) / len(each) for each in both for side in ("left", "right")]
        return np.histogram(np.mean(ranks, 0), _BINS, (0, 1))[0].tolist()

    return Cell("", bars=(counts(both[0]), counts(both[1])))
