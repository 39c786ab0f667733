"""The metrics over the values of one setting, wherever rows of one name differ in that alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench import Comparison, Figure, Report, Results, Row, figures, wording

Line = list[tuple[Any, Row]]


class Sweep(Report):
    name = "sweep"
    label = "Sweeps"
    order = 13

    def build(self, results: Results) -> Iterator[Figure]:
        for comparison in results.comparisons:
            for key, lines in sweeps(comparison).items():
                yield figure_of(comparison, key, lines, results.view.metrics)


def sweeps(comparison: Comparison) -> dict[str, list[Line]]:
    """A derived row has its parent's parameter under a longer key, and is drawn in the same figure."""
    found: dict[str, list[Line]] = {}
    for name in dict.fromkeys(row.name for row in comparison.rows):
        rows = [row for row in comparison.rows if row.name == name and row.done]
        keys = dict.fromkeys(key for row in rows for key in row.settings)
        for key in keys if len(rows) > 1 else ():
            lines: dict[str, Line] = {}
            for row in rows:
                others = str([row.setting(other) for other in keys if other != key])
                lines.setdefault(others, []).append((row.setting(key), row))
            for line in (line for line in lines.values() if len(line) > 1):
                found.setdefault(key if key.startswith("gan.") else key.rpartition(".")[2], []).append(line)
    return found


def figure_of(comparison: Comparison, key: str, lines: list[Line], metrics: Sequence[str]) -> Figure:
    selection, shown = comparison.selection, comparison.columns(metrics)
    titles = [f"{comparison.metrics[metric].title} {ood_set}" for metric, ood_set in shown]
    figure, every = figures.panels(titles, min(3, len(titles)), 1.7, key, legend_width=1.9)
    values = list(dict.fromkeys(value for line in lines for value, _ in line))
    numeric = all(type(value) in (int, float) for value in values)
    values = sorted(values) if numeric else values
    looks = [merged([row for _, row in line], look) for look, line in enumerate(lines)]
    for (metric, ood_set), axes in zip(shown, every, strict=True):
        for line, look in zip(lines, looks, strict=True):
            places = sorted((values.index(value), row.values(metric, selection, ood_set)) for value, row in line)
            places = [(place, seeds) for place, seeds in places if seeds]
            means = [np.mean(seeds) for _, seeds in places]
            spreads = [float(np.std(seeds, ddof=1)) if len(seeds) > 1 else 0 for _, seeds in places]
            axes.errorbar([place for place, _ in places], means, spreads, capsize=2, **figures.style_of(look))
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
