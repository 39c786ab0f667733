"""Each row's difference from the best, with its interval and its corrected p."""

from collections.abc import Iterator

from bench import Column, Comparison, Question, Report, Table, wording

COLUMNS = [Column(title, align="left") for title in ("Metric", "Best", "Against")]
COLUMNS += [Column(title) for title in ("Difference", "95% interval", "p", "n")]
NOTE = (
    "The mean over shared seeds of the row's value less the best row's, with its 95% t interval. Unlike those of the "
    "findings, these intervals cover the seeds alone. They are not corrected for the number of comparisons; p is, by "
    "Holm's method over all pairs of rows, because the best row is picked after looking. Where every seed shows "
    "exactly the same gap there is no interval, and p is 1."
)


class Differences(Report):
    name = "differences"
    label = "Differences from the best"
    order, question = 32, Question.RANKING

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        shown = comparison.columns(comparison.main_metrics)
        if lines := [line for each in shown for line in metric_lines(comparison, *each, comparison.style.digits)]:
            title = wording.caption(comparison, "differences from the best row", comparison.selection)
            notes = [*wording.caveats(comparison, comparison.selection), NOTE]
            yield Table(f"{comparison.name}-differences", title, COLUMNS, lines, notes=notes, folded=True)


def metric_lines(comparison: Comparison, metric: str, ood_set: str, digits: int) -> Iterator[list[str]]:
    ranking, title = comparison.rank(metric, comparison.selection, ood_set), comparison.metrics[metric].title
    if ood_set and len(comparison.data.ood_sets) > 1:
        title += f" {ood_set}"
    labels = [wording.flagged(row, comparison.selection) for row in comparison.rows]
    nearest_first = sorted(ranking.differences.items(), key=lambda item: abs(item[1].mean))
    for position, (row, gap) in enumerate(nearest_first):
        heading = [title, labels[ranking.best or 0]] if position == 0 else ["", ""]
        numbers = [wording.number(gap.mean, digits, signed=True), wording.interval(gap.low, gap.high, digits)]
        yield [*heading, labels[row], *numbers, "< 0.001" if gap.p < 0.001 else f"{gap.p:.3f}", str(gap.n)]
