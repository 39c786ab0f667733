"""The poster's table, for each pair and selection."""

from collections.abc import Iterator

from bench import Column, Report, Results, Table
from bench.reporting import wording
from bench.store.results import Comparison, Row
from bench.store.runs import COLLAPSED

METHOD = (
    "Mean ± sample standard deviation over n seeds, which leaves out the variance of the split and of the GAN. "
    "Brier is the mean over classes, 1/K of the usual sum. OOD is AUROC's positive class."
)


class Poster(Report):
    name = "poster"
    label = "Results"
    order = 10

    def build(self, results: Results) -> Iterator[Table]:
        for comparison in results.comparisons:
            for selection in comparison.selections:
                yield poster_table(comparison, selection)


def poster_table(comparison: Comparison, selection: str) -> Table:
    ood_sets = comparison.data.ood_sets
    columns, measured = [Column("Method", align="left")], []
    for name, metric in wording.METRICS.items():
        for ood_set in ood_sets if metric.needs_ood else [""]:
            suffix = f" {ood_set}" if ood_set and len(ood_sets) > 1 else ""
            columns.append(Column(metric.title + suffix, group=metric.group))
            measured.append((name, selection, ood_set))
    lines, flags = [], []
    for row in comparison.rows:
        if collapsed := collapsed_seeds(row, selection):
            flags.append(f"† {row.label} {COLLAPSED} in {collapsed} of {len(row.done)} seeds, which still count.")
        cells = [wording.mean_and_std(row.values(*each)) for each in measured]
        lines.append([row.label + " †" * bool(collapsed), *cells, wording.seeds_of(row)])
    caveats = [*wording.absent_seeds(comparison.rows), *wording.recipe_notes(comparison), *comparison.data.caveats()]
    return Table(
        f"{comparison.name}-{selection}",
        f"{comparison.data.label}. Selection {selection}: {wording.SELECTIONS[selection]}.",
        [*columns, Column("n")],
        lines,
        notes=[*flags, *caveats, METHOD],
    )


def collapsed_seeds(row: Row, selection: str) -> int:
    return sum(any(m.note == COLLAPSED and m.selection == selection for m in run.measurements) for run in row.done)
