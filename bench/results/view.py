"""The options of a report: which rows, metrics and sections it shows, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.common.errors import BenchError, choose
from bench.common.words import listed
from bench.core.families import RowFamily
from bench.core.roles import Selection
from bench.results.comparisons import Comparison, Style
from bench.results.measures import POSTER_METRICS


def chosen_selection(name: str, known: Sequence[str], holder: str) -> Selection:
    """`holder` begins the sentence that lists the `known` ones."""
    hint = f"{holder} {listed(known)}."
    selection = Selection(choose("selection", name, list(Selection), hint))
    if selection not in known:
        needs = ", which needs validation OOD samples" if selection.sees_ood else ""
        raise BenchError(
            f"the selection {selection} was not run. {hint} Run the grid again with --selections {selection}{needs}."
        )
    return selection


@dataclass(frozen=True)
class View(Style):
    """An empty `sections` or `pairs` means all of them. `results.csv` always holds everything."""

    metrics: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    selection: str = ""
    sections: Sequence[str] = ()
    pairs: Sequence[str] = ()
    latex_labels: Mapping[str, str] = field(default_factory=dict)

    def checked(self, comparisons: Sequence[Comparison], metrics: Sequence[str]) -> "View":
        """With every name spelt as the results have it."""
        if not 1 <= self.digits <= 12:
            raise BenchError(f"--digits must be from 1 to 12, not {self.digits}.")
        rows = list(dict.fromkeys(row.name for each in comparisons for row in each.rows))
        selections = list(dict.fromkeys(name for each in comparisons for name in each.selections))

        def pick(kind: str, name: str, known: Sequence[str]) -> str:
            return choose(kind, name, known, f"These results have {listed(known)}.")

        view = replace(
            self,
            rows=list(dict.fromkeys(pick("row", name, rows) for name in self.rows)),
            labels={pick("row", name, rows): label for name, label in self.labels.items()},
            latex_labels={pick("row", name, rows): label for name, label in self.latex_labels.items()},
            plot=[pick("row", name, rows) for name in self.plot],
            mark=choose("mark", self.mark, ("best", "ties"), "It is best or ties."),
            metrics=list(dict.fromkeys(pick("metric", name, metrics) for name in self.metrics or POSTER_METRICS)),
            metrics_given=bool(self.metrics),
            pairs=[pick("pair", name, list(dict.fromkeys(c.data.pair for c in comparisons))) for name in self.pairs],
            selection=self.selection and chosen_selection(self.selection, selections, "These results have"),
        )
        view._refuse_what_is_not_shown(comparisons)
        return view

    def _refuse_what_is_not_shown(self, comparisons: Sequence[Comparison]) -> None:
        """Each option may fit the results, and yet be ruled out by another."""
        shown = self.shown(comparisons)

        def offer(comparison: Comparison) -> str:
            rows = listed(dict.fromkeys(row.name for row in comparison.rows))
            return f"On {comparison.data.pair}, these results have {rows}, under {listed(comparison.selections)}."

        absent = [pair for pair in self.pairs if all(each.data.pair != pair for each in shown)]
        absent += [name for name in self.rows if all(row.name != name for each in shown for row in each.rows)]
        if absent:
            meant = [each for each in comparisons if not self.pairs or each.data.pair in self.pairs]
            raise BenchError(
                f"--methods, --pairs and --selection together leave nothing to show of {listed(absent)}. "
                f"Change one of them. {' '.join(dict.fromkeys(map(offer, meant)))}"
            )

    def shown(self, comparisons: Sequence[Comparison]) -> list[Comparison]:
        wanted = (each for each in comparisons if not self.pairs or each.data.pair in self.pairs)
        return [each for each in map(self._show, wanted) if each.rows and each.selections]

    def _show(self, comparison: Comparison) -> Comparison:
        rows = [row for name in self.rows for row in comparison.rows if row.name == name]
        rows = rows if self.rows else list(comparison.rows)
        rows = [row.having(self.selection) for row in rows] if self.selection else rows
        relabelled = [
            replace(row, label=self.labels.get(row.name, row.spec.label) + row.suffix) for row in rows if row.runs
        ]
        if self.families:
            relabelled.sort(key=lambda row: list(RowFamily).index(row.family))
        selections = [name for name in comparison.selections if self.selection in ("", name)]
        return replace(comparison, rows=relabelled, selections=selections, style=self, whole=comparison)
