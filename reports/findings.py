"""The findings in plain sentences: which row is best at what, at what cost, and what the seeds cannot decide."""

from collections.abc import Iterator
from dataclasses import replace

from bench import Report, Results, Text
from bench.core.errors import listed
from bench.core.words import duration
from bench.reporting import wording
from bench.store.comparisons import Comparison, Row
from bench.store.measures import METRICS

QUESTIONS = {"accuracy": "Classifying.", "nll": "Probabilities.", "ece": "Calibration."}


class Findings(Report):
    name = "findings"
    label = "Findings"
    order = 0

    def build(self, results: Results) -> Iterator[Text]:
        for comparison in results.comparisons:
            yield from findings(comparison, results.view.digits)


def findings(comparison: Comparison, digits: int) -> Iterator[Text]:
    selection = comparison.selections[0]
    yield Text("", lead=comparison.data.label)
    yield Text(" ".join(setting(comparison, selection)))
    if not (finished := [row for row in comparison.rows if row.done]):
        return
    blind = [row for row in finished if "av" not in row.runs[0].spec.ood]
    for ood_set in comparison.data.ood_sets:
        yield Text(verdict(comparison, "auroc", selection, ood_set, digits), lead=f"Detecting {ood_set}.")
        if "id-only" in comparison.selections and blind and (selection != "id-only" or blind != finished):
            text = verdict(replace(comparison, rows=blind), "auroc", "id-only", ood_set, digits)
            if tuned := [row.label for row in blind if "OOD" in row.runs[0].spec.tuning]:
                text += f" OOD images did serve to tune {listed(tuned)}."
            yield Text(text, lead="With no real OOD image in training or in choosing the epoch (id-only).")
    for metric, lead in QUESTIONS.items():
        yield Text(verdict(comparison, metric, selection, "", digits), lead=lead)


def setting(comparison: Comparison, selection: str) -> Iterator[str]:
    yield f"Each row keeps {wording.SELECTIONS[selection]}."
    if one_seed(comparison):
        yield "With one seed, no difference can be called."
    elif len(comparison.rows) > 2:
        yield f"Verdicts are corrected for comparing {len(comparison.rows)} rows; among fewer, more can be called."
    if comparison.data.note:
        yield comparison.data.note
    yield from wording.pretraining(comparison.rows)
    if wording.recipe_notes(comparison):
        yield "The recipe is not the paper's; the tables say how."
    if collapsed := [row.label for row in comparison.rows if row.collapsed(selection)]:
        yield f"Collapsed to one class in some seed, and so never named the best: {listed(collapsed)}."
    if short := [row.label for row in comparison.rows if len(row.done) < len(row.runs)]:
        yield f"Seeds are failed or missing in {listed(short)}."


def one_seed(comparison: Comparison) -> bool:
    return all(len(row.done) <= 1 for row in comparison.rows)


def verdict(comparison: Comparison, metric: str, selection: str, ood_set: str, digits: int) -> str:
    about = METRICS[metric]
    rows = [row for row in comparison.rows if row.values(metric, selection, ood_set)]
    if not rows:
        return f"No sound row has a value for {about.label}."
    ranking, sign = replace(comparison, rows=rows).rank(metric, selection, ood_set), 1 if about.higher_is_better else -1
    best = max(rows, key=lambda row: sign * row.mean(metric, selection, ood_set))
    if best.collapsed(selection):
        # A collapsed network can be well calibrated by saying nothing.
        others = [row for row in rows if row is not best]
        return verdict(replace(comparison, rows=others), metric, selection, ood_set, digits)
    value = wording.mean_and_std(best.values(metric, selection, ood_set), digits)
    name = about.label if about.label.isupper() else about.label.lower()
    if len(rows) == 1:
        return f"{best.label} has {name} {value}{cost(best)}."
    text = f"{best.label} has the {'highest' if sign > 0 else 'lowest'} {name}, {value}{cost(best)}."
    if ranking.best is None or rows[ranking.best] is not best or not ranking.differences:
        return text if one_seed(comparison) else f"{text} It has too few seeds for a verdict."
    level, behind = ([rows[index].label for index in each] for each in (ranking.level, ranking.behind))
    if behind:
        text += f" It beats {listed(behind)}."
    if level:
        # Not "too close": a wide gap also fails the test if it varies much between seeds.
        text += f" The seeds are too few to call its lead over {listed(level) if behind else 'any other row'}."
    return text


def cost(row: Row) -> str:
    if not row.timing or row.training_seconds is None:
        return ""
    ratio = row.timing["batches"]["256"]["ratio"]
    # Timing noise is several per cent, and must not read as a difference.
    multiple = "about" if abs(ratio - 1) < 0.15 else f"{ratio:.1f}×"
    return f", for {multiple} Ordinary's inference time and {duration(row.training_seconds)} of training"
