"""What a comparison is about, as its rows' values show. That works from a `results.csv` too."""

from collections.abc import Sequence

import numpy as np

from bench.common.words import grouped
from bench.core.families import RowFamily
from bench.results.rows import Row

CLASSIFICATION = ("accuracy", "ece", "nll", "brier")
DETECTION = ("auroc", "fpr95_ood")


def detectors(rows: Sequence[Row], selection: str) -> list[Row]:
    """The rows with the same probabilities, if they are the majority and all others are post-hoc too."""
    finished = [row for row in rows if row.values("nll", selection)]
    without_sets = [row for row in finished if not row.values("set_size", selection)]
    # Only a seed that all have can tell, since a grid may be unfinished.
    seeds = sorted(set.intersection(*(set(row.by_seed("nll", selection)) for row in finished))) if finished else []
    alike = grouped((round(row.by_seed("nll", selection)[seed], 5), row) for row in without_sets for seed in seeds[:1])
    same = max(alike.values(), key=len, default=[])
    are_most = len(same) > max(1, len(finished) / 2)
    return same if are_most and all(row in same or row.family is RowFamily.POST_HOC for row in finished) else []


def are_calibrators(rows: Sequence[Row], selection: str, ood_set: str) -> bool:
    """Whether most rows are post-hoc and have no OOD score but their confidence."""

    def is_calibrator(row: Row) -> bool:
        own, plain = (row.mean(metric, selection, ood_set) for metric in ("auroc", "auroc_max_p"))
        return row.family is RowFamily.POST_HOC and bool(np.isclose(own, plain))

    return sum(map(is_calibrator, rows)) > len(rows) / 2
