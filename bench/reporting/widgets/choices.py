"""What the reader of a page can switch between."""

from bench.common.words import grouped
from bench.results.comparisons import Comparison


def ood_choices(comparison: Comparison) -> list[str]:
    """The mean over all OOD sets, each group, and each set."""
    data = comparison.data
    return list(dict.fromkeys(filter(None, [comparison.all_ood, *data.groups, *data.ood_sets])))


def measured(comparison: Comparison) -> dict[str, str]:
    """The titles of the metrics that some row has a value of, group by group."""

    def has_values(name: str) -> bool:
        ood_set = comparison.all_ood if comparison.metrics[name].needs_ood else ""
        return any(row.values(name, each, ood_set) for each in comparison.selections for row in comparison.rows)

    groups = grouped((each.group, each) for name, each in comparison.metrics.items() if has_values(name))
    return {
        each.name: f"{group}: {each.title}" if group else each.title for group, some in groups.items() for each in some
    }
