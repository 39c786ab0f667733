"""Quality against inference time, with the curves over ensemble size and MC passes."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Row, curves, figures, wording

SUBJECT = (
    "mean quality against inference time at batch 256. Small dots are the same row with fewer members or passes, as "
    "numbered. Nothing beats the grey front at the same cost. Collapsed rows are left out"
)


class Pareto(Report):
    name = "pareto"
    label = "Quality against time"
    order, question = 61, Question.COST
    reads_timing = True

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        selection, shown = comparison.selection, comparison.columns(["auroc", "nll"])
        if rows := [row for row in comparison.figure_rows if row.timing and not row.collapsed(selection)]:
            titles = [f"{comparison.metrics[metric].title} {ood_set}" for metric, ood_set in shown]
            figure, every = figures.panels(titles, 2, 2.8, "× Ordinary's inference time", legend_width=1.9)
            for (metric, ood_set), axes in zip(shown, every, strict=True):
                draw(axes, rows, metric, selection, ood_set, comparison.metrics[metric].higher_is_better)
            figures.row_legend(figure, rows, markers=True, selection=selection)
            yield Figure(f"pareto-{comparison.name}", wording.figure_caption(comparison, SUBJECT, selection), figure)


def draw(axes: "figures.Axes", rows: list[Row], metric: str, selection: str, ood_set: str, is_gain: bool) -> None:
    points = []
    for row in rows:
        timed, colour = [each for each in (*row.sweep, row) if each.timing], figures.colour_of(row)
        curve = [(each.relative_time or 0, each.mean(metric, selection, ood_set)) for each in timed]
        axes.plot(*zip(*curve, strict=True), ".-", color=colour, linewidth=0.8)
        axes.plot(*curve[-1], **figures.style_of(row), markersize=7, markeredgecolor="white", zorder=3)
        for cheaper, point in zip(timed[:-1], curve, strict=False):
            value = next(str(each) for key, each in cheaper.spec.params.items() if each != row.spec.params.get(key))
            axes.annotate(value, point, (3, 3), textcoords="offset points", fontsize="x-small", color=colour)
        points += curve
    costs, values = np.array(points).T
    front = curves.pareto_front(costs, values * (1 if is_gain else -1))
    steps = np.append(costs[front], costs.max()), np.append(values[front], values[front[-1]])
    axes.step(*steps, where="post", color=figures.GREY, linewidth=3, alpha=0.35, zorder=1)
    figures.log_scale(axes, "x", steps=(1, 2, 5))
    axes.set_xlim(min(0.9, 0.9 * costs.min()), max(2.1, 1.2 * costs.max()))
