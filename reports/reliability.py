"""Reliability diagrams: accuracy against confidence."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Report, curves, figures, wording

SUBJECT = (
    "accuracy against confidence in 15 bins, over all seeds. A dot's area grows with its share of the {noun}s, and a "
    "dot above the diagonal is underconfident"
)


class Reliability(Report):
    name = "reliability"
    label = "Reliability"
    order = 34

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        rows, selection = comparison.figure_rows, comparison.selection
        if not rows:
            return
        titles = [wording.flagged(row, selection) for row in rows]
        figure, every = figures.panels(titles, 5, 1.35, "confidence", "accuracy")
        for row, axes in zip(rows, every, strict=True):
            seeds = [run.predictions(selection) for run in row.stored]
            probs, labels = np.concatenate([s.probs for s in seeds]), np.concatenate([s.labels for s in seeds])
            counts, confidence, accuracy = curves.calibration_bins(probs, labels, 15)
            axes.plot([0, 1], [0, 1], color=figures.GREY, linewidth=0.6)
            axes.plot(confidence, accuracy, color=figures.colour_of(row), linewidth=0.7)
            areas = 2 + 90 * counts / counts.sum()
            axes.scatter(confidence, accuracy, areas, color=figures.colour_of(row), clip_on=False, zorder=3)
            axes.set(xlim=(0, 1), ylim=(0, 1.05))
        caption = wording.figure_caption(comparison, SUBJECT.format(noun=comparison.data.noun), selection)
        yield Figure(f"reliability-{comparison.name}", caption, figure)
