"""The metrics over the values of one setting, wherever rows of one name differ in that alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bench import Comparison, Figure, Question, Report, Row, figures, wording

Line = list[tuple[Any, Row]]


class Sweep(Report):
    name = "sweep"
    label = "Sweeps"
    order, question = 72, Question.PROTOCOL

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        for key, lines in wording.grouped(sweeps(comparison)).items():
            yield figure_of(comparison, key, lines)


def sweeps(comparison: Comparison) -> Iterator[tuple[str, Line]]:
    """A derived row has its parent's parameter under a longer key, and is drawn in the same figure."""
    for rows in wording.grouped((row.name, row) for row in comparison.rows if row.done).values():
        keys = dict.fromkeys(key for row in rows for key in row.settings)
        for key in keys:
            others = [other for other in keys if other != key]
            lines = wording.grouped((str(list(map(row.setting, others))), (row.setting(key), row)) for row in rows)
            name = key if key.startswith("gan.") else key.rpartition(".")[2]
            yield from ((name, line) for line in lines.values() if len(line) > 1)


def figure_of(comparison: Comparison, key: str, lines: list[Line]) -> Figure:
    import seaborn

    selection, shown = comparison.selection, comparison.columns(comparison.main_metrics)
    titles = [f"{comparison.metrics[metric].title} {ood_set}" for metric, ood_set in shown]
    figure, every = figures.panels(titles, min(3, len(titles)), 1.7, key, legend_width=1.9)
    values = list(dict.fromkeys(value for line in lines for value, _ in line))
    numeric = all(type(value) in (int, float) for value in values)
    values = sorted(values) if numeric else values
    looks = [merged([row for _, row in line], look) for look, line in enumerate(lines)]
    for (metric, ood_set), axes in zip(shown, every, strict=True):
        for line, look in zip(lines, looks, strict=True):
            seeds = [(values.index(at), each) for at, row in line for each in row.values(metric, selection, ood_set)]
            x, y = [place for place, _ in seeds], [value for _, value in seeds]
            seaborn.lineplot(x=x, y=y, errorbar="sd", err_style="bars", ax=axes, **figures.style_of(look))
        axes.set_xticks(range(len(values)), [f"{value:g}" if numeric else str(value) for value in values])
    figures.row_legend(figure, looks, selection=selection)
    subject = f"the test metrics over {key}, as mean ± standard deviation. To choose a value, use `bench tune`"
    flags = wording.flag_notes(list(dict.fromkeys(row for line in lines for _, row in line)), selection)
    caption = " ".join([wording.caption(comparison, subject, selection), *flags])
    return Figure(f"sweep-{comparison.name}-{key}", caption, figure)


def merged(rows: Sequence[Row], look: int) -> Row:
    """Stands for a line in the legend, and has the flags of all its points."""
    first, runs = rows[0], [run for row in rows for run in row.runs]
    return replace(first, label=first.label.removesuffix(first.suffix), runs=runs, suffix="swept", look=look)
