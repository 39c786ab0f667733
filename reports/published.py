"""Our SVHN results beside the table of Huseljic et al. (ICPR 2020)."""

from collections.abc import Iterator

from bench import Column, Comparison, Question, Report, Row, Selection, Table, wording

METRICS = ("accuracy", "ece", "nll", "brier", "auroc")
# The mean and population standard deviation of five runs, for each of those.
PUBLISHED = {
    "ordinary": [(0.875, 0.009), (0.012, 0.010), (0.440, 0.031), (0.018, 0.001), (0.850, 0.028)],
    "ensembles": [(0.900, 0.004), (0.046, 0.004), (0.361, 0.015), (0.015, 0.001), (0.913, 0.004)],
    "dropout-off": [(0.881, 0.010), (0.015, 0.008), (0.400, 0.026), (0.017, 0.001), (0.921, 0.009)],
    "edl": [(0.196, 0.000), (0.089, 0.007), (2.291, 0.011), (0.090, 0.000), (0.615, 0.017)],
    "pn-gen": [(0.840, 0.038), (0.107, 0.036), (0.589, 0.134), (0.025, 0.006), (0.933, 0.046)],
    "ae-dnn-gen": [(0.859, 0.014), (0.014, 0.009), (0.485, 0.038), (0.021, 0.002), (0.970, 0.017)],
    "pn-av": [(0.882, 0.009), (0.101, 0.031), (0.468, 0.032), (0.019, 0.001), (0.993, 0.002)],
    "ae-dnn-av": [(0.879, 0.011), (0.019, 0.005), (0.427, 0.033), (0.018, 0.001), (0.997, 0.001)],
}


class Published(Report):
    name = "published"
    label = "Published against ours"
    order, question = 34, Question.RANKING

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        rows = [row.having(Selection.PAPER) for row in comparison.rows if row.name in PUBLISHED]
        rows = [row for row in rows if row.done]
        if comparison.data.pair == "svhn-cifar10" and Selection.PAPER in comparison.selections and rows:
            yield table(comparison, rows)


def holds(comparison: Comparison, metric: str, ours: float, mean: float, std: float) -> bool:
    """Matched or bettered, to within two published standard deviations or a small fixed margin."""
    shortfall = mean - ours if comparison.metrics[metric].higher_is_better else ours - mean
    return shortfall <= max(2 * std, 0.002 if metric == "brier" else 0.01)


def table(comparison: Comparison, rows: list[Row]) -> Table:
    lines, verdicts = [], []
    for row in rows:
        theirs = [wording.flagged(row, Selection.PAPER), "published"]
        ours, gaps = ["", f"ours, n = {wording.seeds_of(row)}"], ["", "gap, in std"]
        for metric, (mean, std) in zip(METRICS, PUBLISHED[row.name], strict=True):
            place = (metric, Selection.PAPER, "cifar10" if metric == "auroc" else "")
            verdicts.append(holds(comparison, metric, row.mean(*place), mean, std))
            theirs.append(f"{mean:.3f} ± {std:.3f}")
            ours.append(wording.mean_and_std(row.values(*place), comparison.style.digits))
            gap = wording.number((row.mean(*place) - mean) / std, 1, signed=True) if std else "n/a"
            gaps.append(gap if verdicts[-1] else f"{gap} ‡")
        lines += [theirs, ours, gaps]
    columns = [Column("Method", align="left"), Column("", align="left")]
    columns += [Column(comparison.metrics[metric].title) for metric in METRICS]
    notes = [
        f"{sum(verdicts)} of {len(verdicts)} cells are not clearly worse than published. ‡ marks one that is worse by "
        "more than two published standard deviations and by more than 0.01 (0.002 for Brier).",
        "The gap is ours less the published mean, over the published standard deviation; n/a where that is 0. "
        "Published ± is the population standard deviation of five runs, and ours the sample one.",
        "The published Dropout row appears to be measured with dropout off, so it stands beside ours with dropout off.",
        *wording.caveats(comparison, Selection.PAPER),
    ]
    title = wording.caption(comparison, "Huseljic et al. (2020) against ours", Selection.PAPER)
    return Table(f"{comparison.name}-published", title, columns, lines, notes=notes)
