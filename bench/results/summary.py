"""The results as one small DataFrame, with a line for each row."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bench.core.roles import Selection
from bench.results.comparisons import Comparison
from bench.results.measures import gravest
from bench.results.rows import Row
from bench.results.runs import Status

if TYPE_CHECKING:
    import pandas as pd

_USUAL = ("auroc", "fpr95_ood", "nll", "accuracy", "ece", "coverage", "set_size")


def summary(comparisons: Sequence[Comparison], metrics: Sequence[str], selection: Selection | None) -> "pd.DataFrame":
    import pandas as pd

    lines = [line for each in comparisons for line in _lines(each, metrics, selection or each.selection)]
    index = ["pair", "method"] if len(comparisons) > 1 else ["method"]
    table = pd.DataFrame(lines, columns=None if lines else ["pair", "method"]).set_index(index)
    last = [name for name in ("seeds", "recommended", "note") if name in table]
    return table[[name for name in table if name not in ("pair", *last)] + last]


def _lines(comparison: Comparison, asked: Sequence[str], selection: Selection) -> Iterator[dict[str, Any]]:
    rows = comparison.rows

    def over(metric: str) -> str:
        return comparison.all_ood if comparison.metrics[metric].needs_ood else ""

    def is_measured(metric: str) -> bool:
        return metric in comparison.metrics and any(row.values(metric, selection, over(metric)) for row in rows)

    lead, *others = asked or list(filter(is_measured, _USUAL)) or ["accuracy"]
    sign = -1 if comparison.metrics[lead].higher_is_better else 1
    means = {row: row.mean(lead, selection, over(lead)) for row in rows}
    data, found = comparison.data, comparison.recommendation
    parts = [*data.groups, *data.ood_sets] if over(lead) and len(data.ood_sets) > 1 else []
    has_seeds = any(len(row.runs) > 1 for row in rows)
    for row in sorted(rows, key=lambda row: (not row.can_lead(selection), math.isnan(means[row]), sign * means[row])):
        ((low, high),) = comparison.intervals(row, lead, selection, [over(lead)])
        yield {
            "pair": comparison.name,
            "method": row.key,
            lead: means[row],
            f"{lead}_low": low,
            f"{lead}_high": high,
            **{name: row.mean(name, selection, over(name)) for name in others},
            **{f"{lead}:{name}": row.mean(lead, selection, name) for name in parts},
            **({"seeds": len(row.done)} if has_seeds else {}),
            "recommended": bool(found and found.row is row),
            "note": _note(row, selection),
        }


def _note(row: Row, selection: str) -> str:
    said = (note for run in row.stored for note in run.notes)
    absent = (f"{run.status}: {run.reason}".rstrip(": ") for run in row.runs if run.status != Status.DONE)
    parts = dict.fromkeys(filter(None, [str(gravest(row.flags(selection))), *absent, *said]))
    return " ".join(f"{each.rstrip('.')}." for each in parts)
