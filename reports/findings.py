"""The findings in plain sentences: which row leads at what, how sure that is, and which validation data chooses."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from bench import Comparison, Question, Report, Role, Row, Selection, Text, stats, wording

QUESTIONS = {"accuracy": "Classifying.", "nll": "Probabilities.", "ece": "Calibration."}


class Findings(Report):
    name = "findings"
    label = "Findings"
    order, question = 31, Question.RANKING
    reads_timing = True

    def build_for(self, whole: Comparison) -> Iterator[Text]:
        rows, selection, digits = (
            [row for row in whole.rows if not row.spec.replaced],
            whole.selection,
            whole.style.digits,
        )
        comparison = replace(whole, rows=rows)
        # A conformal row has its parent's probabilities and score, from another fit.
        with_sets = [row for row in rows if row.values("set_size", selection) and "alpha" in row.spec.params]
        rest = replace(comparison, rows=[row for row in rows if row not in with_sets])
        if any(row.done for row in rest.rows):
            parts = [advice(comparison, digits), leaders(rest)]
            yield from chain(*parts if comparison.is_for_shipping else parts[::-1])
        if with_sets:
            yield Text(" ".join(sets_of(row, selection, digits) for row in with_sets), lead="Sets.")
        yield Text(" ".join([*setting(comparison, selection), *wording.replaced_weights(whole.rows)]))


def advice(comparison: Comparison, digits: int) -> Iterator[Text]:
    """Validation data chooses the row, and the test samples only judge that choice."""
    if len(comparison.stored_rows) < 2 or Role.VAL not in comparison.data.sets:
        return
    noun = comparison.data.noun
    if not (found := comparison.recommendation):
        why = f"Each lacks a seed, has learnt nothing, or has a faulty score on the validation {noun}s."
        yield Text(f"{why} Try more epochs, more {noun}s or a pretrained --backbone.", lead="Use none of these yet.")
        return
    best, selection, detects = found.row, found.selection, found.metric == "auroc"
    judged = ("auroc", selection, comparison.all_ood) if detects and comparison.all_ood else ("nll", selection, "")
    ranked = comparison.standing(*judged)
    rival = next((group[0] for group in ranked if best not in group), None)
    plain = next((row for row in comparison.rows if row.name == "ordinary" and row.done and row != best), None)
    others = {rival: f"{rival.label}, the best other row" if rival else "", plain: "Ordinary, the plain network"}
    gaps = {name: comparison.gap(best, row, *judged) for row, name in others.items() if row}
    gaps = {} if detects and not comparison.all_ood else {name: gap for name, gap in gaps.items() if gap.mean}
    verdicts = [against(name, gap, judged[0], digits) for name, gap in gaps.items()]
    where = "averaged over the OOD sets, " if judged[0] == "auroc" and len(comparison.data.ood_summary) > 1 else ""
    sentences = [found.reason(digits)]
    if plain in found.values and plain != found.leader:
        sentences.append(f"Ordinary's {found.metric.upper()} there is {wording.number(found.values[plain], digits)}.")
    val = best.stored[0].predictions(selection, Role.VAL)
    if detects and val.epistemic is not None and (val.epistemic != val.score).any():
        sentences.append("It is judged by its epistemic value, as its export is; the tables' AUROC is of its score.")
    sentences += [f"On the test {noun}s, {where}it is {', and '.join(verdicts)}."] if verdicts else []
    sentences += costs(best, plain, selection, digits)
    if selection != comparison.selection and best.trained:
        sentences.append(f"These figures are at {selection.description}, which an export keeps by default.")
    if fault := best.shipped(selection).verdict_fault(selection):
        sentences.append(f"Do not rely on its verdict unknown: {fault}.")
    if not detects and comparison.all_ood:
        sentences.append(
            f"To choose a row for detecting OOD {noun}s without the test set, give --val-ood (val_ood in Python)."
        )
    caution = "" if detects else " to classify"
    if judged[0] == "auroc" and any(gap.is_clear and gap.mean < 0 for gap in gaps.values()):
        caution = f" if you expect OOD {noun}s like the validation ones"
    elif gaps and not any(gap.is_clear for gap in gaps.values()):
        caution += ", though there is no clear winner"
    usual = (comparison.whole or comparison).recommendation
    how = "By default, bench export" if usual and usual.row.key == best.key else f"bench export --method {best.name}"
    text = " ".join([*sentences, f"{how} ships {best.label}."])
    lead = f"Use {best.label}{caution}." if comparison.is_for_shipping else "Choosing a row by validation data."
    yield Text(wording.Note(text, "advice", row=best.label, selection=selection, gaps=gaps), lead=lead)


def costs(row: Row, plain: Row | None, selection: str, digits: int) -> Iterator[str]:
    def times(ratio: float) -> str:
        # Timing noise is several per cent, and must not read as a difference.
        return "about the same time" if abs(ratio - 1) < 0.15 else f"{ratio:.1f}× the time"

    ratios = {"to predict": row.relative_time}
    if plain and row.trained and row.training_seconds and plain.training_seconds:
        ratios["to train"] = row.training_seconds / plain.training_seconds
    parts = {task: times(ratio) for task, ratio in ratios.items() if ratio}
    if list(parts.values()) == [times(1)] * 2:
        parts = {"to predict and to train": times(1)}
    if parts and row.name != "ordinary":
        yield f"Beside the plain network it takes {wording.listed(f'{time} {task}' for task, time in parts.items())}."
    if plain:
        ours, theirs = (wording.number(each.mean("accuracy", selection), digits) for each in (row, plain))
        beside = "as is Ordinary's" if ours == theirs else f"and Ordinary's {theirs}"
        yield f"Its test accuracy is {ours}, {beside}."
    if "av" in row.spec.ood:
        yield f"It needs real OOD {row.runs[0].data.noun}s to train on."


def against(name: str, gap: stats.Gap, metric: str, digits: int) -> str:
    digits = enough(digits, gap)
    side = "ahead of" if (gap.mean > 0) == (metric == "auroc") else "behind"
    size = f"{metric.upper()} {wording.number(gap.mean, digits, signed=True)} ± {wording.number(gap.margin, digits)}"
    return f"clearly {side} {name} ({size})" if gap.is_clear else f"not clearly different from {name} ({size})"


def enough(digits: int, gap: stats.Gap) -> int:
    """One more for a narrow interval, which would otherwise round to nothing."""
    return digits + 1 if gap.margin < 2 * 10**-digits else digits


def leaders(comparison: Comparison) -> Iterator[Text]:
    selection, summary, noun = comparison.selection, comparison.data.ood_summary, comparison.data.noun
    if len(wording.selections(comparison)) > 1:
        yield Text(f"These leaders are those at {selection.description}, whichever selection the page's bar shows.")
    several = {comparison.all_ood: f"mean of {len(summary)} sets"}
    for ood_set, name in several.items() if len(summary) > 2 else zip(summary, summary, strict=True):
        yield Text(leader(comparison, "auroc", selection, ood_set), lead=f"Detecting OOD ({name}).")
    finished = [row for row in comparison.rows if row.done]
    blind = [row for row in finished if "av" not in row.spec.ood]
    fair = Selection.ID_ONLY if selection.sees_ood else selection
    some_saw_ood = (fair, blind) != (selection, finished)
    if summary and blind and some_saw_ood and fair in comparison.selections and finished[0].trained:
        tuned = [row.label for row in blind if row.is_tuned]
        caveat = f" The tuning of {wording.some(tuned, 3)} may have used such {noun}s." if tuned else ""
        found = leader(replace(comparison, rows=blind), "auroc", fair, comparison.all_ood)
        lead = f"With no real OOD {noun} in training or in choosing the epoch."
        yield Text(wording.Note(found + caveat, found.kind, **found.facts), lead=lead)
    for metric, lead in QUESTIONS.items():
        yield Text(leader(comparison, metric, selection), lead=lead)


def leader(comparison: Comparison, metric: str, selection: str, ood_set: str = "") -> wording.Note:
    about, digits = comparison.metrics[metric], comparison.style.digits
    name = about.label if about.label.isupper() else about.label.lower()
    if not (ranked := comparison.standing(metric, selection, ood_set)):
        return wording.Note(f"No row that has learnt something, and has no failed seed, has a value for {name}.")
    best, value = ranked[0][0], wording.number(ranked[0][0].mean(metric, selection, ood_set), digits)
    if metric == "auroc" and best.mean(metric, selection, ood_set) < 0.6:
        value += " (0.5 is guessing)"
    names = [named(each, selection if about.needs_ood else "") for each in ranked[:2]]
    if len(ranked) == 1:
        return wording.Note(f"{names[0]} has {name} {value}.", "leader", metric=metric, row=best.label)
    second = ranked[1][0]
    gap = comparison.gap(*((best, second) if about.higher_is_better else (second, best)), metric, selection, ood_set)
    digits = enough(digits, gap)
    outcome = ": a clear lead" if gap.is_clear else "" if math.isnan(gap.margin) else ": too close to call"
    size = f"{wording.number(gap.mean, digits)}{outcome} ({wording.gap(gap, digits, comparison.data.noun)})"
    text = f"{names[0]} leads with {name} {value}, ahead of {names[1]} by {size}."
    return wording.Note(text, "leader", metric=metric, row=best.label, second=second.label, gap=gap)


def sets_of(row: Row, selection: str, digits: int) -> str:
    coverage, size = (wording.number(row.mean(metric, selection), digits) for metric in ("coverage", "set_size"))
    target = 1 - row.spec.params["alpha"]
    return f"{row.label}: coverage {coverage} for a target of {target:g}, with {size} classes on average."


def named(equals: list[Row], flags_under: str) -> str:
    label = wording.flagged(equals[0], flags_under) if flags_under else equals[0].label
    return label + (f" (like {wording.counted(len(equals) - 1, 'other row')})" if equals[1:] else "")


def setting(comparison: Comparison, selection: Selection) -> Iterator[str]:
    rows = comparison.rows
    if len(rows) > 1:
        yield "Each margin and interval above is at 95%, and is not corrected for making many comparisons."
    if all(len(row.done) <= 1 for row in rows):
        yield "With one seed, the intervals leave out how much another training would differ."
    elif len({frozenset(run.spec.seed for run in row.done) for row in rows if row.done}) > 1:
        yield "Two rows are compared on the seeds that they share."
    if comparison.data.note:
        yield comparison.data.note
    yield from wording.pretraining(rows)
    if comparison.data.of_paper and wording.recipe_notes(comparison):
        yield "The recipe is not the AE-DNN paper's; the tables say how."
    if collapsed := [row.label for row in rows if row.collapsed(selection)]:
        yield f"Learnt nothing in some seed (†), and so never named the best: {wording.some(collapsed)}."
    if faulty := [row.label for row in rows if row.score_faults(selection)]:
        yield f"The score is worse than chance or constant on validation data (§) in {wording.listed(faulty)}."
    if short := [row.label for row in rows if len(row.done) < len(row.runs)]:
        yield f"Seeds are failed or missing in {wording.some(short)}."
