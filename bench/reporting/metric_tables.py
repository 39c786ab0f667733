"""Tables of metrics over seeds, with the best rows in bold."""

from collections.abc import Sequence

from bench.core.report import Cell, Column, Table
from bench.curves import shared_histograms
from bench.data.info import OOD_TEST
from bench.reporting import wording
from bench.store.comparisons import Comparison, Row
from bench.store.measures import METRICS

_SPREAD = "Mean ± sample standard deviation over n seeds, which leaves out the variance of the split and of the GAN."
_BOLD = (
    "Bold marks the best mean and every row that cannot be told from it (paired t-test over seeds at 5%, with Holm's "
    "correction over all pairs of rows). A row with one seed gets no verdict."
)
_HISTOGRAM = "Scores, in HTML and LaTeX: the first seed's histogram, ID above and OOD below, with square-root heights."


def metric_table(
    name: str,
    caption: str,
    comparison: Comparison,
    selection: str,
    metrics: Sequence[str],
    digits: int,
    *,
    notes: Sequence[str] = (),
    histograms: bool = False,
) -> Table:
    rows, several_sets = comparison.rows, len(comparison.data.ood_sets) > 1
    columns = {Column("Method", align="left"): [Cell(wording.flagged(row, selection)) for row in rows]}
    for metric, ood_set in comparison.columns(metrics):
        about, ranking = METRICS[metric], comparison.rank(metric, selection, ood_set)
        group = about.group + f": {ood_set}" * (several_sets and about.needs_ood)
        # A verdict needs at least one test that could be made.
        bold = [ranking.best, *ranking.level] if ranking.differences else []
        columns[Column(about.title, group=group)] = [
            Cell(wording.mean_and_std(row.values(metric, selection, ood_set), digits), bold=index in bold)
            for index, row in enumerate(rows)
        ]
        if histograms and metric == "auroc" and comparison.stored_rows:
            columns[Column("Scores", group=group)] = [_histogram(row, selection, ood_set) for row in rows]
    columns[Column("n")] = [Cell(wording.seeds_of(row)) for row in rows]
    cells = [cell for column in columns.values() for cell in column]
    legend = [
        _SPREAD if any("±" in cell.text for cell in cells) else "With one seed there is no ± and no verdict.",
        _BOLD * any(cell.bold for cell in cells),
        _HISTOGRAM * any(cell.bars for cell in cells),
        *notes,
    ]
    lines = list(zip(*columns.values(), strict=True))
    notes = [*wording.caveats(comparison, selection), " ".join(filter(None, legend))]
    return Table(name, caption, list(columns), lines, notes=notes)


def _histogram(row: Row, selection: str, ood_set: str) -> Cell:
    if not row.stored:
        return Cell("")
    scores = (row.stored[0].predictions(selection, role).score for role in ("test", OOD_TEST + ood_set))
    _, known, unknown = shared_histograms(next(scores), next(scores))
    return Cell("", bars=(known.tolist(), unknown.tolist()))
