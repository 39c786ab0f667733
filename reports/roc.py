"""ROC curves for detecting OOD samples."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Role, Run, curves, figures, wording

ALARM_RATES = np.unique(np.concatenate([[0], np.geomspace(1e-3, 1, 120), np.linspace(0, 1, 120)]))


class Roc(Report):
    name = "roc"
    label = "ROC curves"
    order, question = 42, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        import seaborn

        rows, selection = comparison.figure_rows, comparison.selection
        for ood_set in comparison.data.ood_sets if rows else ():
            titles = ["The whole curve", "At few false alarms"]
            figure, both = figures.panels(titles, 2, 2.8, "ID flagged", "OOD caught", legend_width=1.9)
            caught = {row: np.mean([hit_rates(run, selection, ood_set) for run in row.stored], axis=0) for row in rows}
            for axes in both:
                axes.plot(ALARM_RATES, ALARM_RATES, color=figures.GREY, linewidth=0.6)
                for row in rows:
                    seaborn.lineplot(x=ALARM_RATES, y=caught[row], estimator=None, ax=axes, **figures.line_of(row))
            figures.log_scale(both[1], "x")
            both[1].set_xlim(1e-3, 1)
            figures.row_legend(figure, rows, selection=selection)
            subject = f"ROC curves against {ood_set}, averaged over seeds; the grey line is chance"
            caption = wording.figure_caption(comparison, subject, selection)
            yield Figure(f"roc-{comparison.name}-{ood_set}", caption, figure)


def hit_rates(run: Run, selection: str, ood_set: str) -> np.ndarray:
    known, unknown = run.predictions(selection), run.predictions(selection, Role.ood_test(ood_set))
    hits, alarms = curves.roc_counts(unknown.score, known.score)
    return np.interp(ALARM_RATES, np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1]))
