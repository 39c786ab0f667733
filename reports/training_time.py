"""What a fit costs, with its members and its OOD samples."""

import statistics
from collections.abc import Iterator

from bench import Comparison, Question, Report, Row, Table, wording


class TrainingTime(Report):
    name = "training-time"
    label = "Training time"
    order, question = 63, Question.COST

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        rows, noun = comparison.stored_rows, comparison.data.noun
        if not rows:
            return
        columns = ["Method", "Networks", "Each", "All networks", "Deriving", f"OOD {noun}s", "Total"]
        lines = [[wording.flagged(row, comparison.selection), *cells(row)] for row in rows]
        devices = sorted({net["provenance"]["device"] for row in rows for run in row.stored for net in run.networks})
        note = (
            f"Wall time for one seed (the mean over seeds) on {wording.listed(devices)}, one thread per job, with "
            f"validation and with other jobs running beside it. OOD training {noun}s are made once for all rows, "
            "and are counted in full in each row that needs them."
        )
        if any(row.stored[0].spec.model.encoder for row in rows):
            note += " The features of a frozen backbone, which all its rows share, are not counted."
        caption = wording.caption(comparison, "training time")
        notes = [*wording.flag_notes(rows, comparison.selection), note]
        yield Table(f"{comparison.name}-training-time", caption, columns, lines, notes=notes)


def cells(row: Row) -> list[str]:
    count = len(row.stored[0].networks)
    parts = [statistics.fmean(run.seconds[part] for run in row.stored) for part in ("networks", "deriving", "gan")]
    return [str(count), *(wording.duration(each) if each else "–" for each in (parts[0] / count, *parts, sum(parts)))]
