"""The poster's table, for each pair and selection."""

from collections.abc import Iterator
from dataclasses import replace

from bench import Report, Results, Table, tables, wording


class Poster(Report):
    name = "poster"
    label = "Results"
    order = 10

    def build(self, results: Results) -> Iterator[Table]:
        view, folded = results.view, False
        notes = ["Brier is the mean over classes, 1/K of the usual sum."] if "brier" in view.metrics else []
        for comparison in results.comparisons:
            has_sets = any(row.values("set_size", comparison.selection) for row in comparison.rows)
            metrics = list(dict.fromkeys([*view.metrics, *(["coverage", "set_size"] if has_sets else [])]))
            for selection, about in wording.selections(comparison).items():
                name, caption = f"{comparison.name}-{selection}", f"{comparison.data.label}. {about}"
                table = tables.metric_table(
                    name, caption, comparison, selection, metrics, view.digits, notes=notes, histograms=True
                )
                yield replace(table, folded=folded)
                folded = True
