"""The texts behind the numbers: the confident mistakes, the most doubtful texts, and the OOD ones that pass."""

from collections.abc import Iterator

import numpy as np

from bench import Column, Comparison, Question, Report, Role, Row, Table, wording

SHOWN = 5
COLUMNS = [
    *(Column(each, align="left") for each in ("Text", "Label", "Answer")),
    Column("Probability"),
    Column("Score"),
]


class Texts(Report):
    name = "texts"
    label = "Texts"
    order, question = 22, Question.SAMPLES

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        for number, row in enumerate(comparison.figure_rows, start=1):
            lines, headings = list[list[str]](), {}
            for heading, found in extremes(row, comparison.selection):
                headings[len(lines)] = heading
                lines += found
            if lines:
                caption = wording.caption(
                    comparison, f"the test texts at the extremes of {row.label}, for its first seed"
                )
                yield Table(
                    f"texts-{comparison.name}-{number}", caption, COLUMNS, lines, headings=headings, folded=number > 1
                )


def extremes(row: Row, selection: str) -> Iterator[tuple[str, list[list[str]]]]:
    run = row.stored[0]
    for role in (Role.TEST, *map(Role.ood_test, run.data.ood_sets)):
        if not (texts := run.texts(role)):
            continue
        made, classes = run.predictions(selection, role), run.data.class_names
        answers, tops, by_score = made.probs.argmax(1), made.probs.max(1), np.argsort(made.score, kind="stable")
        mistakes = np.array([at for at in np.argsort(-tops, kind="stable") if answers[at] != made.labels[at]], int)
        known = {"ID, the most confident mistakes": mistakes, "ID, the highest OOD scores": by_score[::-1]}
        for heading, places in ({f"{role.ood_set}, the lowest OOD scores": by_score} if role.is_ood else known).items():
            lines = [
                [
                    texts[at],
                    "OOD" if role.is_ood else classes[made.labels[at]],
                    classes[answers[at]],
                    f"{tops[at]:.3f}",
                    f"{made.score[at]:.3g}",
                ]
                for at in places[:SHOWN]
            ]
            yield from [(heading, lines)] if lines else []
