"""How each row's score falls on ID and on OOD test samples."""

from collections.abc import Iterator

from bench import Comparison, Figure, Report, Role, curves, figures, wording

SUBJECT = "each row's own score on the test {noun}s, counted on a linear and on a log axis, for the first seed"


class Histograms(Report):
    name = "histograms"
    label = "Histograms"
    order = 30

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        rows, selection, noun = comparison.figure_rows, comparison.selection, comparison.data.noun
        for ood_set in comparison.data.ood_sets if rows else ():
            titles = [title for row in rows for title in (wording.flagged(row, selection), "")]
            figure, every = figures.panels(titles, 6, 0.95, "score", f"{noun}s")
            for row, linear, log in zip(rows, every[::2], every[1::2], strict=True):
                known, unknown = (row.stored[0].predictions(selection, s) for s in (Role.TEST, Role.ood_test(ood_set)))
                edges, id_counts, ood_counts = curves.shared_histograms(known.score, unknown.score)
                for axes in (linear, log):
                    axes.stairs(id_counts, edges, fill=True, color=figures.ID_COLOUR, alpha=0.6)
                    axes.stairs(ood_counts, edges, fill=True, color=figures.OOD_COLOUR, alpha=0.6)
                figures.log_scale(log, "y")
                log.set_ylim(bottom=0.7)
            figure.legend(every[0].patches, ["ID", "OOD"], loc="upper right", ncols=2, borderaxespad=0)
            caption = wording.figure_caption(comparison, SUBJECT.format(noun=noun), selection)
            yield Figure(f"histograms-{comparison.name}-{ood_set}", caption, figure)
