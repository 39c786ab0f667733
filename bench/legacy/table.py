"""`results.csv` of formats 1 and 2, and what else their reports knew only by its wording."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from bench.common.spreadsheet import Line
from bench.legacy.run_folder import PAPER_PAIRS, family_of

PAGE_MARK = b"Every value is in <a href="
"""Their pages did not name their generator."""

_FLAG_OF_NOTE = {
    "collapsed to one class": "collapsed",
    "near chance": "at-chance",
    "score constant on validation data": "constant",
    "score upside down on validation data": "upside-down",
    "score worse than chance on validation data": "below-chance",
    "the metric failed": "metric-failed",
}


def upgraded_line(line: Line, params: Mapping[str, Any]) -> Line:
    """With the columns that format 3 added, unless it has them. `params` are those of its run."""
    if line["family"]:
        return line
    sources = {str(value) for key, value in params.items() if key.split(".")[-1] == "ood"} - {"none"}
    ood = line["train_ood"].split() or sorted(sources)
    added = {
        "train_ood": " ".join(ood),
        "flag": line["flag"] or _FLAG_OF_NOTE.get(line["note"].partition(":")[0], ""),
        "family": family_of(params, ood).name,
        "of_paper": line["of_paper"] or str(int(line["pair"] in PAPER_PAIRS)),
        "input": line["input"] or "images",
    }
    return replace(line, cells={**line.cells, **added})


def distinct_devices(names: Collection[str]) -> list[str]:
    """Format 1 did not record a CPU's instruction set, so `AMD EPYC` may be the same as `AMD EPYC (AVX2)`."""
    return sorted(name for name in names if name and not any(other.startswith(f"{name} (") for other in names))
