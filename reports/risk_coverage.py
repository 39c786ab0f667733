"""The error rate that remains as the least confident images are refused."""

from collections.abc import Iterator

import numpy as np

from bench import Figure, Report, Results, Run, curves, figures, wording

COVERAGES = np.linspace(0.02, 1, 99)
SUBJECT = "the error rate among the most confident ID test images, averaged over seeds"


class RiskCoverage(Report):
    name = "risk-coverage"
    label = "Risk against coverage"
    order = 36

    def build(self, results: Results) -> Iterator[Figure]:
        for comparison in results.comparisons:
            rows, selection = comparison.figure_rows, comparison.selection
            if not rows:
                continue
            titles = ["Linear", "Logarithmic"]
            figure, both = figures.panels(titles, 2, 2.8, "share of images answered", "error rate", legend_width=1.9)
            for row in rows:
                risk = np.mean([risks(run, selection) for run in row.stored], axis=0)
                both[0].plot(COVERAGES, risk, **figures.line_of(row))
                both[1].plot(COVERAGES, np.where(risk > 0, risk, np.nan), **figures.line_of(row))
            if any(np.isfinite(line.get_ydata()).any() for line in both[1].lines):
                figures.log_scale(both[1], "y", steps=(1, 2, 5))
            both[1].set_xlim(both[0].get_xlim())
            figures.row_legend(figure, rows, selection=selection)
            yield Figure(
                f"risk-coverage-{comparison.name}", wording.figure_caption(comparison, SUBJECT, selection), figure
            )


def risks(run: Run, selection: str) -> np.ndarray:
    test = run.predictions(selection)
    every = curves.risks(curves.one_minus_max(test.probs), test.probs.argmax(1) != test.labels)
    return every[np.ceil(COVERAGES * len(every)).astype(int).clip(1, len(every)) - 1]
