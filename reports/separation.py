"""Aleatoric against epistemic uncertainty, with the regions of the three verdicts."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Role, Run, figures, wording

POINTS, KEPT = 1000, 0.95
SUBJECT = (
    "the two uncertainties of up to {points:,} test {noun}s, and as many of {ood_set}, for the first seed. The "
    "regions' borders each keep {kept:.0%} of the ID validation {noun}s"
)
REGIONS = {"reliable": "#e3f1ec", "ambiguous": "#fbf3d5", "unknown": "#f1f1f4"}


class Separation(Report):
    name = "separation"
    label = "Aleatoric against epistemic"
    order, question = 46, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        selection = comparison.selection
        shown = comparison.figure_rows if Role.VAL in comparison.data.sets else ()
        rows = [row for row in shown if has_both(row.stored[0], selection)]
        for ood_set in comparison.data.ood_sets if rows else ():
            titles = [wording.flagged(row, selection) for row in rows]
            figure, every = figures.panels(titles, 4, 1.6, "aleatoric", "epistemic", legend_width=1.1)
            for row, axes in zip(rows, every, strict=True):
                draw(axes, row.stored[0], selection, ood_set)
            handles = [*every[0].collections, *every[0].patches]
            figure.legend(handles, ["OOD", "ID", *REGIONS], loc="center right", markerscale=3)
            subject = SUBJECT.format(points=POINTS, kept=KEPT, noun=comparison.data.noun, ood_set=ood_set)
            caption = wording.figure_caption(comparison, subject, selection)
            yield Figure(f"separation-{comparison.name}-{ood_set}", caption, figure)


def has_both(run: Run, selection: str) -> bool:
    predictions = run.predictions(selection, Role.VAL)
    return predictions.aleatoric is not None and predictions.epistemic is not None


def draw(axes: "figures.Axes", run: Run, selection: str, ood_set: str) -> None:
    import seaborn

    def both(role: Role) -> np.ndarray:
        predictions = run.predictions(selection, role)
        return np.array([predictions.aleatoric, predictions.epistemic])

    for role, colour in ((Role.ood_test(ood_set), figures.OOD_COLOUR), (Role.TEST, figures.ID_COLOUR)):
        values = both(role)
        x, y = values[:, np.random.RandomState(0).permutation(values.shape[1])[:POINTS]]
        seaborn.scatterplot(x=x, y=y, s=3, color=colour, alpha=0.5, linewidth=0, rasterized=True, zorder=2, ax=axes)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    ambiguous, unknown = np.quantile(both(Role.VAL), KEPT, axis=1)
    corners = [(left, ambiguous, bottom, unknown), (ambiguous, right, bottom, unknown), (left, right, unknown, top)]
    for (x0, x1, y0, y1), colour in zip(corners, REGIONS.values(), strict=True):
        axes.fill([x0, x1, x1, x0], [y0, y0, y1, y1], facecolor=colour, edgecolor=figures.GREY, linewidth=0.4, zorder=1)
    axes.set(xlim=(left, right), ylim=(bottom, top))
