"""How each row's score falls on ID and on OOD test samples."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Role, curves, figures, wording

SUBJECT = "the first seed's OOD scores on the test {noun}s and on {ood_set}, counted on a linear and on a log axis"
COLOURS = {"ID": figures.ID_COLOUR, "OOD": figures.OOD_COLOUR}
LOOKS = {"palette": COLOURS, "element": "step", "alpha": 0.45, "linewidth": 0.6, "legend": False}


class Histograms(Report):
    name = "histograms"
    label = "Histograms"
    order, question = 41, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        import seaborn

        rows, selection, noun = comparison.figure_rows, comparison.selection, comparison.data.noun
        for ood_set in comparison.data.ood_sets if rows else ():
            titles = [title for row in rows for title in (wording.flagged(row, selection), "")]
            figure, every = figures.panels(titles, 6, 0.95, "score", f"{noun}s")
            for row, linear, log in zip(rows, every[::2], every[1::2], strict=True):
                known, unknown = (row.stored[0].predictions(selection, s) for s in (Role.TEST, Role.ood_test(ood_set)))
                edges, *counts = curves.shared_histograms(known.score, unknown.score)
                # Counted beforehand, since seaborn would take seconds over a large set.
                centres, sets = np.tile((edges[:-1] + edges[1:]) / 2, 2), np.repeat(list(COLOURS), len(edges) - 1)
                for axes in (linear, log):
                    with figures.kept_labels(axes):
                        seaborn.histplot(
                            x=centres, weights=np.concatenate(counts), hue=sets, bins=edges.tolist(), ax=axes, **LOOKS
                        )
                figures.log_scale(log, "y")
                log.set_ylim(bottom=0.7)
            figure.legend(every[0].collections[::-1], COLOURS, loc="upper right", ncols=2, borderaxespad=0)
            caption = wording.figure_caption(comparison, SUBJECT.format(noun=noun, ood_set=ood_set), selection)
            yield Figure(f"histograms-{comparison.name}-{ood_set}", caption, figure)
