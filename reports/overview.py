"""The top of the page: one sentence, and a chart of the rows with their intervals."""

import math
from collections.abc import Iterator

from bench import Comparison, Report, Row, Selection, Text, Widget, widgets, wording

NONE_FIT = "Each lacks a seed, has learnt nothing, or has a faulty score on the validation {noun}s."


class Overview(Report):
    name = "overview"
    label = "Overview"
    order = 0

    def build_for(self, comparison: Comparison) -> Iterator[Text | Widget]:
        metric, ood_set = comparison.lead
        if any(row.values(metric, comparison.selection, ood_set) for row in comparison.rows):
            for selection in wording.selections(comparison):
                yield (to_ship if comparison.is_for_shipping else first_place)(comparison, selection)
            yield widgets.ranking(comparison)


def first_place(comparison: Comparison, selection: Selection) -> Text:
    metric, ood_set = comparison.lead
    if not (standing := comparison.standing(metric, selection, ood_set)):
        return Text("Each has a failed seed, or has learnt nothing.", lead="No row can be ranked.", selection=selection)
    (best, *equals), count = standing[0], len(comparison.rows)
    means = {row: row.mean(metric, selection, ood_set) for row in comparison.rows}
    values = {row: wording.value(comparison, metric, mean) for row, mean in means.items()}
    facts: dict[str, object] = {"row": best.label, "metric": metric, "value": means[best]}
    text = f"{'with' if count > 1 else 'has'} {measure(comparison, values[best])}"
    if equals:
        text += f", level with {wording.some([row.label for row in equals], 2)}"
    elif standing[1:]:
        gap = facts["gap"] = comparison.gap(best, second := standing[1][0], metric, selection, ood_set)
        how = "clearly ahead of" if gap.is_clear else "but is not clearly ahead of"
        how = "followed by" if math.isnan(gap.margin) else how
        text += f", {how} {wording.flagged(second, selection)} ({values[second]})"
    lead = wording.flagged(best, selection) + (f" ranks first of {count}" if count > 1 else "")
    note = wording.Note(f"{text}{custom(comparison, selection, best)}.", "headline", selection=selection, **facts)
    return Text(note, lead=lead, selection=selection)


def measure(comparison: Comparison, value: str) -> str:
    metric, ood_set = comparison.lead
    about, sets = comparison.metrics[metric], comparison.data.ood_sets
    name = about.full_title if about.needs_ood else about.title
    where = f" against {ood_set}" if ood_set in sets else f" ({wording.ood_title(comparison, ood_set)})"
    return f"{name.rstrip(' ↑↓')} {value}{where if ood_set else ''}"


def custom(comparison: Comparison, selection: Selection, named: Row) -> str:
    """The place of the user's best method, unless the sentence is about that one."""
    metric, ood_set = comparison.lead
    ranked = [row for row in comparison.ranked(metric, selection, ood_set) if row.values(metric, selection, ood_set)]
    if (own := next((row for row in ranked if row.is_own), named)) is named:
        return ""
    value = wording.value(comparison, metric, own.mean(metric, selection, ood_set))
    how = f"{comparison.metrics[metric].label or metric} {value}" if comparison.is_for_shipping else value
    return f"; the custom method {wording.flagged(own, selection)} is number {ranked.index(own) + 1}, with {how}"


def to_ship(comparison: Comparison, selection: Selection) -> Text:
    noun = comparison.data.noun
    if not (row := comparison.to_ship(selection)):
        return Text(NONE_FIT.format(noun=noun), lead="No row is fit to ship yet.", selection=selection)
    found = comparison.answers(row, selection)
    text = f"it answers {wording.share(found.answered)} of the {found.count:,} test {noun}s"
    if found.answered:
        text += f", and {wording.share(found.wrong)} of those answers are wrong (95% interval {found.wrong_interval})"
    if sets := comparison.data.ood_sets:
        text += f"; it lets {wording.share(found.passed)} of the OOD {noun}s through{' on average' if sets[1:] else ''}"
    text += custom(comparison, selection, row)
    if fault := row.having(selection).shipped(selection).verdict_fault(selection):
        text += f"; do not rely on its verdict unknown ({fault})"
    if sets and not comparison.data.can_choose_by_ood:
        text += ". It was chosen only for its probabilities; give val_ood to choose a detector"
    note = wording.Note(f"{text}.", "headline", selection=selection, row=row.label, **vars(found))
    # Where a plain `bench export` would take another model, the sentence has the options for this one.
    usual = (comparison.whole or comparison).to_ship(selection)
    options = [] if usual and usual.key == row.key else [f"--method {row.name}"]
    options += [f"--selection {selection}"] if selection != comparison.shipped_selection and row.trained else []
    among = "Of the rows shown, ship" if len((comparison.whole or comparison).rows) > len(comparison.rows) else "Ship"
    how = f" (export {' '.join(options)})" if options else ""
    return Text(note, lead=f"{among} {wording.flagged(row, selection)}{how}:", selection=selection)
