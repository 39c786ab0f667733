"""More measures of calibration, and the coverage and size of prediction sets."""

from collections.abc import Iterator
from dataclasses import replace

from bench import Cell, Column, Comparison, Question, Report, Table, tables, wording

CALIBRATION = ("accuracy", "nll", "ece", "ece_adaptive", "ece_classwise")
SETS = ("coverage", "coverage_worst", "set_size")
ABOUT_CALIBRATION = "Adaptive ECE has 15 bins of equal counts. Class-wise ECE judges every class's probability."
ABOUT_SETS = (
    "Among the rows that reach their target, smaller sets are better. The target is met on average: with n calibration "
    "{noun}s, one run's coverage strays by about √(α(1 − α) / n), which is 0.03 for α = 0.1 and n = 100."
)


class Calibration(Report):
    name = "calibration"
    label = "Calibration and sets"
    order, question = 52, Question.TRUST

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        if (shown := having(comparison, "ece_classwise")).rows:
            yield tables.means(shown, "calibration", "calibration", CALIBRATION, ABOUT_CALIBRATION)
        if (shown := having(comparison, "set_size")).rows:
            yield sets_table(shown)


def having(comparison: Comparison, metric: str) -> Comparison:
    return replace(comparison, rows=[row for row in comparison.rows if row.values(metric, comparison.selection)])


def sets_table(comparison: Comparison) -> Table:
    selection, alphas = comparison.selection, (row.spec.params.get("alpha") for row in comparison.rows)
    columns = {Column("Target"): [Cell("n/a" if alpha is None else f"{1 - alpha:g}") for alpha in alphas]}
    for metric in SETS:
        cells = tables.metric_cells(comparison, metric, selection, "", comparison.style.digits)
        columns[Column(comparison.metrics[metric].label)] = cells
    title = wording.caption(comparison, "prediction sets", selection)
    notes = [ABOUT_SETS.format(noun=comparison.data.noun)]
    return tables.row_table(f"{comparison.name}-sets", title, comparison, selection, columns, notes)
