"""FPR95, AUPR, error detection, and the AUROC of each of a method's scores."""

from collections.abc import Iterator

from bench import Comparison, Question, Report, Role, Table, tables

DETECTION = ("fpr95_ood", "fpr95_id", "aupr_ood", "aupr_id")
SCORES = ("auroc", "auroc_aleatoric", "auroc_epistemic", "auroc_max_p", "aurc", "augrc", "auroc_errors")
ABOUT_DETECTION = (
    "FPR95 is the share of ID flagged when 95% of OOD is caught, or of OOD accepted when 95% of ID is kept. "
    "AUPR is average precision."
)
ABOUT_SCORES = "The first AUROC is of the method's own score; n/a marks a value that the method does not have. "
ABOUT_ERRORS = (
    "Errors on the ID test set are detected by 1 − max p, and AURC is the mean error rate among the k most confident "
    "{noun}s."
)


class MoreMetrics(Report):
    name = "more-metrics"
    label = "More metrics"
    order, question = 44, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        noun = comparison.data.noun
        if comparison.columns(DETECTION):
            notes = [ABOUT_DETECTION, *set_sizes(comparison)]
            yield tables.means(comparison, "detection", f"detecting OOD {noun}s", DETECTION, *notes)
        about = (ABOUT_SCORES if comparison.all_ood else "") + ABOUT_ERRORS.format(noun=noun)
        yield tables.means(comparison, "scores", "each score, and detecting errors", SCORES, about)
        own = [name for name, each in comparison.metrics.items() if not type(each).__module__.startswith("bench.")]
        if comparison.columns(own):
            yield tables.means(comparison, "own-metrics", "your own metrics", own)


def set_sizes(comparison: Comparison) -> list[str]:
    """AUPR depends on them."""
    sets = comparison.data.sets
    if Role.TEST not in sets:
        return []
    unknown = ", ".join(f"{sets[Role.ood_test(name)].count:,} of {name}" for name in comparison.data.ood_sets)
    return [f"There are {sets[Role.TEST].count:,} ID {comparison.data.noun}s, and {unknown}."]
