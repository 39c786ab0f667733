"""What a fit costs, with its members and its OOD images."""

import statistics
from collections.abc import Iterator

from bench import Column, Report, Results, Table, wording

COLUMNS = [
    Column("Method", align="left"),
    Column("Networks"),
    Column("Each"),
    Column("All networks"),
    Column("Deriving"),
    Column("OOD images"),
    Column("Total"),
]


class TrainingTime(Report):
    name = "training-time"
    label = "Training time"
    order = 60

    def build(self, results: Results) -> Iterator[Table]:
        for comparison in results.comparisons:
            rows = comparison.stored_rows
            lines = []
            for row in rows:
                count = len(row.stored[0].networks)
                parts = [
                    statistics.fmean(run.seconds[p] for run in row.stored) for p in ("networks", "deriving", "gan")
                ]
                times = [parts[0] / count, *parts, sum(parts)]
                lines.append(
                    [
                        wording.flagged(row, comparison.selection),
                        str(count),
                        *(wording.duration(each) if each else "–" for each in times),
                    ]
                )
            devices = sorted(
                {net["provenance"]["device"] for row in rows for run in row.stored for net in run.networks}
            )
            note = (
                f"Wall time for one seed (the mean over seeds) on {wording.listed(devices)}, one thread per job, with "
                "validation and with other jobs running beside it. OOD training images are made once for all rows, "
                "and are counted in full in each row that needs them."
            )
            if any(row.stored[0].spec.model.encoder for row in rows):
                note += " The features of a frozen backbone, which all its rows share, are not counted."
            if lines:
                caption = f"{comparison.data.label}: training time."
                notes = [*wording.flag_notes(rows, comparison.selection), note]
                yield Table(f"{comparison.name}-training-time", caption, COLUMNS, lines, notes=notes)
