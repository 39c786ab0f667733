"""What each row gains by choosing its epoch with OOD samples."""

from collections.abc import Iterator

from bench import Comparison, Question, Report, Row, Selection, Table, stats, wording

SELECTIONS = (Selection.PAPER, Selection.ID_ONLY)
NOTE = (
    "The value at the epoch with the best validation AUROC less that at the best validation NLL, from the same "
    "training runs: the mean over seeds, with its uncorrected 95% t interval where there is one."
)


class SelectionGain(Report):
    name = "selection-gain"
    label = "Choosing the epoch with OOD data"
    order, question = 33, Question.RANKING

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        if not set(SELECTIONS) <= set(wording.selections(comparison)):
            return
        shown, several_sets = comparison.columns(["auroc", "accuracy", "nll"]), len(comparison.data.ood_sets) > 1
        titles = [comparison.metrics[metric].title + (f" {ood}" if several_sets else "") for metric, ood in shown]
        lines = [
            [flagged(row), *(gain(row, *each, comparison.style.digits) for each in shown), wording.seeds_of(row)]
            for row in comparison.rows
        ]
        title = wording.caption(comparison, f"the gain from choosing the epoch with OOD {comparison.data.noun}s")
        others = [
            f"{note.removesuffix('.')}, at {each.description}."
            for each in SELECTIONS
            for note in wording.flag_notes(comparison.rows, each)
            if each != comparison.selection
        ]
        notes = [*others, *wording.caveats(comparison, comparison.selection), NOTE]
        yield Table(f"{comparison.name}-selection-gain", title, ["Method", *titles, "n"], lines, notes=notes)


def flagged(row: Row) -> str:
    """A flag under either selection concerns their difference."""
    marks = "".join(wording.flagged(row, each).removeprefix(row.label) for each in SELECTIONS)
    return " ".join([row.label, *sorted(set(marks.split()), reverse=True)])


def gain(row: Row, metric: str, ood_set: str, digits: int) -> str:
    with_ood, without = (row.by_seed(metric, selection, ood_set) for selection in SELECTIONS)
    seeds = [seed for seed in with_ood if seed in without]
    gap = stats.paired([with_ood[seed] for seed in seeds], [without[seed] for seed in seeds])
    return f"{wording.number(gap.mean, digits, signed=True)} {wording.interval(gap.low, gap.high, digits)}".strip()
