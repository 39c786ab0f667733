"""The results as one small DataFrame, with a line for each row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench import stats
from bench.common.hashing import digest
from bench.core.roles import Selection
from bench.results.comparisons import Comparison
from bench.results.gaps import own_margin
from bench.results.measures import gravest
from bench.results.rows import Row
from bench.results.runs import Run, Status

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
        margin, (least, most) = _margin(comparison, row, lead, selection, over(lead)), comparison.metrics[lead].limits
        low, high = np.clip([means[row] - margin, means[row] + margin], least, most).tolist()
        yield {
            "pair": comparison.name,
            "method": row.name + row.suffix,
            lead: means[row],
            f"{lead}_low": low,
            f"{lead}_high": high,
            **{name: row.mean(name, selection, over(name)) for name in others},
            **{f"{lead}:{name}": row.mean(lead, selection, name) for name in parts},
            **({"seeds": len(row.done)} if has_seeds else {}),
            "recommended": bool(found and found.row is row),
            "note": _note(row, selection),
        }


def _margin(comparison: Comparison, row: Row, metric: str, selection: Selection, ood_set: str) -> float:
    """Half of the 95% interval, from the seeds and from the test samples."""
    values, runs = row.values(metric, selection, ood_set), row.having(selection).stored
    over_seeds = stats.paired(values, np.zeros(len(values)))
    over_samples = _sample_margin(runs, metric, selection, comparison.weights(ood_set)) if runs and values else np.nan
    return stats.Gap(over_seeds.mean, len(values), over_seeds.high - over_seeds.mean, over_samples).margin


def _sample_margin(runs: Sequence[Run], metric: str, selection: Selection, weights: Mapping[str, float]) -> float:
    """It is kept with the metrics, so that a table after `add` costs only the new row."""
    memo, key = runs[0].memo, digest("margin", metric, weights, [run.memo_key(selection) for run in runs])
    if key not in memo:
        memo[key] = [own_margin(runs, metric, selection, weights)]
    return memo[key][0]


def _note(row: Row, selection: str) -> str:
    said = (note for run in row.stored for note in run.notes)
    absent = (f"{run.status}: {run.reason}".rstrip(": ") for run in row.runs if run.status != Status.DONE)
    parts = dict.fromkeys(filter(None, [str(gravest(row.flags(selection))), *absent, *said]))
    return " ".join(f"{each.rstrip('.')}." for each in parts)
