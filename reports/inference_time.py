"""What a prediction costs."""

from collections.abc import Iterator
from typing import Any

from bench import Column, Comparison, Question, Report, Table, wording

BATCH_SIZES = ("1", "256")
TITLES = {"median_ms": "Median, ms", "p95_ms": "p95, ms", "ratio": "× Ordinary"}
NOTE = (
    "Each row runs alone on the device, after a warm-up and synchronised, from the input tensor to its uncertainties. "
    "For the ratio it takes turns with a plain softmax network, so Ordinary's own shows the noise, though not that of "
    "a backbone which is timed once. Compare rows by the ratio: their milliseconds are from different moments. FLOPs "
    "are those of the textbook convolutions and matrix products, whatever tuning saves."
)


class InferenceTime(Report):
    name = "inference-time"
    label = "Inference time"
    order, question = 62, Question.COST
    reads_timing = True

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        rows, selection = comparison.rows, comparison.selection
        if not (setups := wording.grouped((setup(row.timing), row.label) for row in rows if row.timing)):
            return
        columns = [Column("MFLOPs", group=wording.one(comparison.data.noun).capitalize())]
        columns += [Column(title, group=f"Batch {size}") for size in BATCH_SIZES for title in TITLES.values()]
        lines = [[wording.flagged(row, selection), *cells(row.timing)] for row in rows]
        where = [f"{wording.listed(labels) if len(setups) > 1 else 'Timed'} on {on}." for on, labels in setups.items()]
        notes = [*wording.flag_notes(rows, selection), *where, NOTE]
        caption = wording.caption(comparison, "inference time")
        yield Table(f"{comparison.name}-inference-time", caption, ["Method", *columns], lines, notes=notes)


def setup(timing: dict[str, Any]) -> str:
    where = timing["provenance"]
    return f"{where['device']}, one thread, torch {where['torch']}, {timing['implementation']}"


def cells(timing: dict[str, Any] | None) -> list[str]:
    if timing is None:
        return ["n/a"] * (1 + len(BATCH_SIZES) * len(TITLES))
    values = [timing["flops"] / 1e6, *(timing["batches"][size][key] for size in BATCH_SIZES for key in TITLES)]
    return [f"{value:.2f}" for value in values]
