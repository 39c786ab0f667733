"""The error rate that remains as the least confident samples are refused."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Run, curves, figures, wording

COVERAGES = np.linspace(0.02, 1, 99)


class RiskCoverage(Report):
    name = "risk-coverage"
    label = "Risk against coverage"
    order, question = 54, Question.TRUST

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        import seaborn

        rows, selection, noun = comparison.figure_rows, comparison.selection, comparison.data.noun
        if not rows:
            return
        titles = ["Linear", "Logarithmic"]
        figure, both = figures.panels(titles, 2, 2.8, f"share of {noun}s answered", "error rate", legend_width=1.9)
        for row in rows:
            risk = np.mean([risks(run, selection) for run in row.stored], axis=0)
            for axes, shown in zip(both, (risk >= 0, risk > 0), strict=True):
                seaborn.lineplot(x=COVERAGES[shown], y=risk[shown], estimator=None, ax=axes, **figures.line_of(row))
        if any(np.isfinite(line.get_ydata()).any() for line in both[1].lines):
            figures.log_scale(both[1], "y", steps=(1, 2, 5))
        both[1].set_xlim(both[0].get_xlim())
        figures.row_legend(figure, rows, selection=selection)
        subject = f"the error rate among the most confident ID test {noun}s, averaged over seeds"
        yield Figure(f"risk-coverage-{comparison.name}", wording.figure_caption(comparison, subject, selection), figure)


def risks(run: Run, selection: str) -> np.ndarray:
    test = run.predictions(selection)
    every = curves.risks(curves.one_minus_max(test.probs), test.probs.argmax(1) != test.labels)
    return every[np.ceil(COVERAGES * len(every)).astype(int).clip(1, len(every)) - 1]
