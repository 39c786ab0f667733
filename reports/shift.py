"""Accuracy, calibration and coverage on shifted test sets, and the agreement with people's votes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench import Comparison, Figure, Question, Report, Row, Table, figures, tables, wording

METRICS = ("accuracy", "ece", "nll", "coverage", "set_size", "votes_correlation", "votes_cross_entropy")
PLOTTED = ("accuracy", "ece", "coverage")
MOST_LINES = 10
ABOUT_VOTES = (
    "The rank correlation is Spearman's, between a row's aleatoric value and the entropy of the votes. The "
    "cross-entropy is that of its probabilities to the votes."
)


class Shift(Report):
    name = "shift"
    label = "Under shift"
    order, question = 53, Question.TRUST

    def build_for(self, comparison: Comparison) -> Iterator[Table | Figure]:
        levels = severities(comparison.shifts)
        if graded := [name for names in levels.values() for name in names]:
            yield against_severity(comparison, levels)
            yield table_of(comparison, "corruptions", f"the mean over {len(graded)} corrupted sets", graded)
        yield from (table_of(comparison, name, name, [name]) for name in comparison.shifts if name not in graded)


def severities(shifts: Sequence[str]) -> dict[int, list[str]]:
    """The sets of each severity, among the kinds that have all of them. One set alone, such as site-2, is no series."""
    matches = filter(None, (re.fullmatch(r"(.+)-([1-9])", name) for name in shifts))
    kinds = wording.grouped((match[1], int(match[2])) for match in matches)
    levels = max([[], *map(sorted, kinds.values())], key=len)
    whole = [kind for kind, each in kinds.items() if sorted(each) == levels]
    return {level: [f"{kind}-{level}" for kind in whole] for level in levels if len(levels) > 2}


def table_of(comparison: Comparison, name: str, subject: str, shifts: Sequence[str]) -> Table:
    shifted, selection = replace(comparison, rows=[row.under(*shifts) for row in comparison.rows]), comparison.selection
    metrics = [metric for metric in METRICS if any(row.values(metric, selection) for row in shifted.rows)]
    notes = [*([ABOUT_VOTES] if "votes_correlation" in metrics else []), *comparison.data.shift_caveats(shifts)]
    return tables.means(shifted, f"shift-{name}", subject, metrics, *notes)


def against_severity(comparison: Comparison, levels: dict[int, list[str]]) -> Figure:
    selection, lines = comparison.selection, {}
    rows = [row for row in comparison.rows if row.name in (comparison.style.plot or [row.name]) and row.shifts]
    for metric in PLOTTED:
        curves: dict[tuple[float, ...], Row] = {}
        for row in (row for row in rows if row.values(metric, selection)):
            # Many rows keep their parent's probabilities, and would hide its line.
            means = (each.mean(metric, selection) for each in (row, *(row.under(*names) for names in levels.values())))
            curves.setdefault(tuple(means), row)
        lines[metric] = {row: curve for curve, row in list(curves.items())[:MOST_LINES]}
    lines = {metric: each for metric, each in lines.items() if each}
    shown = [row for row in rows if any(row in each for each in lines.values())]
    looks = {row: replace(row, look=look) for look, row in enumerate(shown)}
    titles = [comparison.metrics[metric].title for metric in lines] or [""]
    figure, every = figures.panels(titles, len(titles), 2.4, "Severity", legend_width=1.9)
    for (metric, each), axes in zip(lines.items(), every, strict=False):
        for alpha in {row.spec.params.get("alpha") for row in each if metric == "coverage"} - {None}:
            axes.axhline(1 - (alpha or 0), color=figures.GREY, linewidth=0.8)
        for row, curve in each.items():
            axes.plot([0, *levels], curve, **figures.style_of(looks[row]))
        axes.set_xticks([0, *levels])
    figures.row_legend(figure, looks.values(), selection=selection)
    kinds = wording.counted(len(next(iter(levels.values()))), "kind")
    subject = (
        f"the mean over {kinds} of corruption and over the seeds, as in Ovadia et al. (2019). Severity 0 is the test "
        f"set, and a grey line a target. A panel has the first {MOST_LINES} rows whose lines differ; --plot "
        "chooses others"
    )
    notes = [*wording.flag_notes(shown, selection), *comparison.data.shift_caveats(levels[min(levels)])]
    caption = " ".join([wording.caption(comparison, subject, selection), *notes])
    return Figure(f"shift-{comparison.name}", caption, figure)
