"""The poster's table, for each pair and selection."""

from collections.abc import Iterator

from bench import Report, Results, Table
from bench.reporting.metric_tables import metric_table
from bench.reporting.wording import SELECTIONS


class Poster(Report):
    name = "poster"
    label = "Results"
    order = 10

    def build(self, results: Results) -> Iterator[Table]:
        view = results.view
        notes = ["Brier is the mean over classes, 1/K of the usual sum."] * ("brier" in view.metrics)
        for comparison in results.comparisons:
            for selection in comparison.selections:
                name = f"{comparison.name}-{selection}"
                caption = f"{comparison.data.label}. Selection {selection}: {SELECTIONS[selection]}."
                yield metric_table(
                    name, caption, comparison, selection, view.metrics, view.digits, notes=notes, histograms=True
                )
