"""How each row's score falls on ID and on OOD test images."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bench import Figure, Report, Results
from bench.data.info import OOD_TEST
from bench.reporting.figures import ID_COLOUR, OOD_COLOUR
from bench.store.results import Row

if TYPE_CHECKING:
    import matplotlib.figure

BINS = 30
ROWS_ACROSS = 3


class Histograms(Report):
    name = "histograms"
    label = "Uncertainty on ID and OOD images"
    order = 30

    def build(self, results: Results) -> Iterator[Figure]:
        for comparison in results.comparisons:
            rows, selection = [row for row in comparison.rows if row.done], comparison.selections[0]
            for ood_set in comparison.data.ood_sets if rows else ():
                yield Figure(
                    f"histograms-{comparison.name}-{ood_set}",
                    f"{comparison.data.label}: each row's own score on the test images, counted on a linear axis "
                    f"(left) and a log axis (right). Selection {selection}, first finished seed.",
                    draw(rows, selection, ood_set),
                )


def draw(rows: list[Row], selection: str, ood_set: str) -> "matplotlib.figure.Figure":
    import matplotlib.figure
    from matplotlib import ticker

    lines = math.ceil(len(rows) / ROWS_ACROSS)
    height = 1.55 * lines + 0.45
    figure = matplotlib.figure.Figure(figsize=(10, height))
    # Fixed margins: a layout engine would take several times longer than the drawing.
    margins = {"left": 0.05, "right": 0.985, "bottom": 0.42 / height, "top": 1 - 0.55 / height}
    grid = figure.add_gridspec(lines, 2 * ROWS_ACROSS, wspace=0.42, hspace=0.7, **margins)
    for index, row in enumerate(rows):
        known, unknown = (row.done[0].predictions(selection, role).score for role in ("test", OOD_TEST + ood_set))
        edges = shared_edges(np.concatenate([known, unknown]))
        linear, log = figure.add_subplot(grid[2 * index]), figure.add_subplot(grid[2 * index + 1], yscale="log")
        for axes in (linear, log):
            for scores, colour, label in ((known, ID_COLOUR, "ID"), (unknown, OOD_COLOUR, f"OOD ({ood_set})")):
                axes.stairs(np.histogram(scores, edges)[0], edges, fill=True, color=colour, alpha=0.6, label=label)
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
        linear.yaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
        linear.set_title(row.label, loc="left", fontweight="bold")
        log.set_ylim(bottom=0.7)
        log.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        log.yaxis.set_minor_locator(ticker.NullLocator())
    figure.legend(*linear.get_legend_handles_labels(), loc="upper right", ncols=2)
    figure.supxlabel("score (higher means more likely OOD)", fontsize="medium")
    return figure


def shared_edges(scores: np.ndarray) -> np.ndarray:
    """Equal bins over the scores' range, which is widened where a collapsed network gives nearly one value."""
    low, high = scores.min(), scores.max()
    slack = max(0.0, 1e-3 * (abs(high) or 1.0) - (high - low)) / 2
    return np.linspace(low - slack, high + slack, BINS + 1)
