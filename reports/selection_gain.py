"""What each row gains by choosing its epoch with OOD images."""

from collections.abc import Iterator

from bench import Column, Report, Results, Row, Selection, Table, stats, wording

SELECTIONS = (Selection.PAPER, Selection.ID_ONLY)
NOTE = (
    "The value at the epoch with the best validation AUROC less that at the best validation NLL, from the same "
    "training runs: the mean over seeds, with its uncorrected 95% t interval where there is one."
)


class SelectionGain(Report):
    name = "selection-gain"
    label = "Choosing the epoch with OOD images"
    order = 18

    def build(self, results: Results) -> Iterator[Table]:
        for comparison in results.comparisons:
            if not set(SELECTIONS) <= set(wording.selections(comparison)):
                continue
            shown, several_sets = comparison.columns(["auroc", "accuracy", "nll"]), len(comparison.data.ood_sets) > 1
            columns = [Column("Method", align="left")]
            columns += [
                Column(comparison.metrics[metric].title + (f" {ood}" if several_sets else "")) for metric, ood in shown
            ]
            lines = [
                [
                    flagged(row),
                    *(gain(row, *each, results.view.digits) for each in shown),
                    wording.seeds_of(row),
                ]
                for row in comparison.rows
            ]
            title = wording.caption(comparison, "the gain from choosing the epoch with OOD images")
            others = [
                f"{note.removesuffix('.')}, at {each.description}."
                for each in SELECTIONS
                for note in wording.flag_notes(comparison.rows, each)
                if each != comparison.selection
            ]
            notes = [*others, *wording.caveats(comparison, comparison.selection), NOTE]
            yield Table(f"{comparison.name}-selection-gain", title, [*columns, Column("n")], lines, notes=notes)


def flagged(row: Row) -> str:
    """A flag under either selection concerns their difference."""
    marks = "".join(wording.flagged(row, each).removeprefix(row.label) for each in SELECTIONS)
    return " ".join([row.label, *sorted(set(marks.split()), reverse=True)])


def gain(row: Row, metric: str, ood_set: str, digits: int) -> str:
    with_ood, without = (row.by_seed(metric, selection, ood_set) for selection in SELECTIONS)
    seeds = [seed for seed in with_ood if seed in without]
    gap = stats.paired([with_ood[seed] for seed in seeds], [without[seed] for seed in seeds])
    return f"{wording.number(gap.mean, digits, signed=True)} {wording.interval(gap.low, gap.high, digits)}".strip()
