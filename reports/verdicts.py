"""What each row's export would say: its share of reliable, ambiguous and unknown on each set."""

from collections.abc import Iterator

import numpy as np

from bench import Cell, Column, Comparison, Question, Report, Role, Run, Table, wording

VERDICTS = ("reliable", "ambiguous", "unknown")
ABOUT = (
    "For the seed that an export takes, at its default thresholds: each keeps 95% of the ID validation {noun}s. "
    "Errors are the wrong answers among the reliable ones, and every reliable answer on an OOD set is one. Bold is the "
    "recommended row. The export's card has counts and intervals."
)


class Verdicts(Report):
    name = "verdicts"
    label = "Verdicts"
    order, question = 55, Question.TRUST
    reads_timing = True

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        selection = comparison.shipped_selection
        if not (rows := [row for row in comparison.stored_rows if Role.VAL in row.spec.evaluations.get(selection, ())]):
            return
        sets = {Role.VAL: "ID validation", Role.TEST: "ID test"}
        sets |= {Role.ood_test(name): f"OOD test: {name}" for name in comparison.data.ood_sets}
        best = comparison.recommendation and comparison.recommendation.row
        columns = [Column("Method", align="left")]
        for role, title in sets.items():
            columns += [Column(each, group=title) for each in (*VERDICTS, *([] if role.is_ood else ["errors"]))]
        lines: list[list[Cell | str]] = []
        notes = wording.flag_notes(rows, selection)
        for row in rows:
            run, label = row.shipped(selection), wording.flagged(row, selection)
            # Where a row has an epistemic value, the verdicts go by that and not by its score.
            if label == row.label and (fault := run.verdict_fault(selection)):
                label += " §"
                text = f"§ {row.label}, with its epistemic value as the score: {fault}."
                notes.append(wording.Note(text, "flag", flag=fault, rows=[row.label]))
            cells = (cell for role in sets for cell in shares(run, selection, role))
            lines.append([Cell(label, bold=row == best), *cells])
        caption = wording.caption(comparison, "each row's verdicts, in percent", selection)
        notes.append(ABOUT.format(noun=comparison.data.noun))
        yield Table(f"{comparison.name}-verdicts", caption, columns, lines, notes=notes)


def shares(run: Run, selection: str, role: Role) -> list[str]:
    given = run.verdicts(selection, role)
    hits = [given == verdict for verdict in VERDICTS]
    if not role.is_ood:
        made = run.predictions(selection, role)
        hits.append((made.probs.argmax(1) != made.labels)[given == "reliable"])
    return [f"{100 * np.mean(each):.1f}" if len(each) else "n/a" for each in hits]
