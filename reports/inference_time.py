"""What a prediction costs."""

from collections.abc import Iterator

from bench import Column, Report, Results, Table, wording

BATCH_SIZES = ("1", "256")


class InferenceTime(Report):
    name = "inference-time"
    label = "Inference time"
    order = 50

    def build(self, results: Results) -> Iterator[Table]:
        columns = [Column("Method", align="left"), Column("MFLOPs", group="An image")]
        for size in BATCH_SIZES:
            columns += [Column(title, group=f"Batch {size}") for title in ("Median, ms", "p95, ms", "× Ordinary")]
        for comparison in results.comparisons:
            lines: list[list[str]] = []
            setups: dict[str, list[str]] = {}
            for row in comparison.rows:
                timing = row.timing
                if timing is None:
                    lines.append([wording.flagged(row, comparison.selection), *["n/a"] * (len(columns) - 1)])
                    continue
                where = timing["provenance"]
                setup = f"{where['device']}, one thread, torch {where['torch']}, {timing['implementation']}"
                setups.setdefault(setup, []).append(row.label)
                lines.append([wording.flagged(row, comparison.selection), f"{timing['flops'] / 1e6:.2f}"])
                for batch in (timing["batches"][size] for size in BATCH_SIZES):
                    lines[-1] += [f"{batch[key]:.2f}" for key in ("median_ms", "p95_ms", "ratio")]
            notes = wording.flag_notes(comparison.rows, comparison.selection)
            notes += [
                f"{wording.listed(rows) if len(setups) > 1 else 'Timed'} on {setup}." for setup, rows in setups.items()
            ]
            notes += [
                "Each row runs alone on the device, after a warm-up and synchronised, from the input tensor to its "
                "uncertainties. For the ratio it takes turns with a plain softmax network, so Ordinary's own shows "
                "the noise. Compare rows by the ratio: their milliseconds are from different moments. "
                "FLOPs are those of the textbook convolutions and matrix products, whatever tuning saves."
            ]
            if setups:
                caption = f"{comparison.data.label}: inference time."
                yield Table(f"{comparison.name}-inference-time", caption, columns, lines, notes=notes)
