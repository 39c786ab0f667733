"""On the user's own data: balanced accuracy, a table by class, and the confusion matrix."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench import Column, Comparison, Figure, Question, Report, Role, Row, Table, figures, tables, wording

MOST_DRAWN, MOST_NUMBERED, LONGEST_NAME = 40, 16, 22
ABOUT = (
    "Recall is the share of the class that is recognised, and precision the share of such answers that are right. "
    "Reliable is the share of the class with that verdict, and errors are the wrong answers among those."
)


class Classes(Report):
    name = "classes"
    label = "By class"
    order, question = 56, Question.TRUST
    reads_timing = True

    def build_for(self, comparison: Comparison) -> Iterator[Table | Figure]:
        if comparison.data.is_own and comparison.stored_rows:
            shipped = replace(comparison, selections=[comparison.shipped_selection])
            subject = "accuracy, also with each class counting alike"
            yield tables.means(shipped, "balanced", subject, ("accuracy", "balanced_accuracy"))
            row = comparison.recommendation.row if comparison.recommendation else comparison.stored_rows[0]
            yield from by_class(shipped, row, shipped.selection)


def by_class(comparison: Comparison, row: Row, selection: str) -> Iterator[Table | Figure]:
    run, names = row.shipped(selection), comparison.data.class_names
    test, has_verdicts = run.predictions(selection), Role.VAL in comparison.data.sets
    reliable = run.verdicts(selection) == "reliable" if has_verdicts else np.zeros(len(test.labels), bool)
    answers, lines = test.probs.argmax(1), []
    # A given model may know many classes that the test set neither has nor is taken for.
    occurring = np.union1d(test.labels, answers)
    for label in occurring:
        own, right = test.labels == label, answers == test.labels
        mistakes = np.bincount(answers[own & ~right], minlength=len(names))
        mistaken = f"{names[int(mistakes.argmax())]} ({mistakes.max():,})" if mistakes.any() else ""
        rates = (right[own], right[answers == label], reliable[own & has_verdicts], ~right[own & reliable])
        shares = (f"{each.mean():.1%}" if len(each) else "n/a" for each in rates)
        lines.append([names[label], f"{own.sum():,}", *shares, mistaken])
    titles = ("Class", f"Test {comparison.data.noun}s", "Recall", "Precision", "Reliable", "Errors")
    columns: list[Column | str] = [*titles, Column("Most often taken for", align="left")]
    who = f"{row.label}, seed {run.spec.seed}"
    caption = wording.caption(comparison, f"{who}, by class", selection)
    notes = [*wording.flag_notes([row], selection), ABOUT]
    yield Table(f"{comparison.name}-classes", caption, columns, lines, notes=notes, folded=len(lines) > MOST_DRAWN)
    # Among many classes, those with the most errors.
    errors = np.bincount(test.labels, answers != test.labels, len(names))[occurring]
    drawn = np.sort(occurring[np.argsort(-errors, kind="stable")[:MOST_DRAWN]])
    counts = np.array([np.bincount(answers[test.labels == label], minlength=len(names))[drawn] for label in drawn])
    sizes = np.bincount(test.labels, minlength=len(names))[drawn]
    part = f", for the {len(drawn)} classes with the most errors" if len(drawn) < len(occurring) else ""
    caption = wording.caption(comparison, f"the confusion matrix of {who}{part}", selection)
    figure = confusion(counts, sizes, [names[label] for label in drawn])
    yield Figure(f"confusion-{comparison.name}", caption, figure)


def confusion(counts: np.ndarray, sizes: np.ndarray, names: list[str]) -> "figures.Figure":
    import matplotlib.figure
    import seaborn

    names = [name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…" for name in names]
    side, margin = min(7.0, max(2.0, 0.42 * len(names))), 0.55 + 0.07 * max(map(len, names))
    height, shares = side + margin + 0.1, counts / sizes.clip(1)[:, None]
    figure = matplotlib.figure.Figure(figsize=(figures.WIDTH, height))
    axes = figure.add_axes((margin / figures.WIDTH, margin / height, side / figures.WIDTH, side / height))
    numbers = np.where(counts > 0, counts.astype(str), "") if len(names) <= MOST_NUMBERED else None
    seaborn.heatmap(shares, vmin=0, vmax=1, cmap="Blues", annot=numbers, fmt="", cbar=False, ax=axes)
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90)
    axes.set_yticks(np.arange(len(names)) + 0.5, names, rotation=0)
    axes.set(xlabel="answer", ylabel="true class")
    return figure
