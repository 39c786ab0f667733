"""Reliability diagrams: accuracy against confidence."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, curves, figures, wording

SUBJECT = (
    "accuracy against confidence in 15 bins, over all seeds. A dot's area grows with its share of the {noun}s, and a "
    "dot above the diagonal is underconfident"
)


class Reliability(Report):
    name = "reliability"
    label = "Reliability"
    order, question = 51, Question.TRUST

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        import seaborn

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
            bins = {"x": confidence, "y": accuracy, "color": figures.colour_of(row), "ax": axes}
            seaborn.lineplot(**bins, estimator=None, linewidth=0.7)
            seaborn.scatterplot(**bins, s=4 + 90 * counts / counts.sum(), linewidth=0, clip_on=False, zorder=3)
            axes.set(xlim=(0, 1), ylim=(0, 1.05))
        caption = wording.figure_caption(comparison, SUBJECT.format(noun=comparison.data.noun), selection)
        yield Figure(f"reliability-{comparison.name}", caption, figure)
