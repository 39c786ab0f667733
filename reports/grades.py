"""The table of + and − on AE-DNN's poster, with the number behind each cell."""

import re
from collections.abc import Iterator

from bench import Column, Comparison, Question, Report, Table, wording

# The grades that Huseljic et al. (2020) gave by eye: epistemic, aleatoric, inference and training time; the criteria.
GRADES = {
    "ordinary": ("−", "+", "++", "++", "MLE", "none"),
    "ensembles": ("+", "++", "−", "−", "MLE", "none"),
    "dropout": ("+", "+", "−", "+", "MLE", "none"),
    "edl": ("−", "−", "++", "++", "Bayes risk + KL", "none"),
    "pn": ("++", "−", "++", "+", "KL", "KL"),
    "ae-dnn": ("++", "+", "++", "+", "MLE", "KL"),
}
COLUMNS = [
    Column("Method", align="left"),
    *(Column(title, group="Epistemic") for title in ("AUROC ↑", "grade")),
    *(Column(title, group="Aleatoric") for title in ("ECE ↓", "NLL ↓", "grade")),
    *(Column(title, group="Inference") for title in ("time ↓", "grade")),
    *(Column(title, group="Training") for title in ("time ↓", "grade")),
    *(Column(title, group="Criterion", align="left") for title in ("ID", "OOD")),
]
NOTE = (
    "The grades and criteria are the authors'; the numbers are our means. Times are multiples of Ordinary's: inference "
    "at batch 256, and training with all members and the whole GAN."
)


class Grades(Report):
    name = "grades"
    label = "The authors' grades, measured"
    order, question = 35, Question.RANKING
    reads_timing = True

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        selection = comparison.selection
        if comparison.data.of_paper and comparison.data.ood_sets and (lines := list(graded(comparison, selection))):
            title = wording.caption(comparison, "the authors' grades beside measurements", selection)
            notes = [*wording.caveats(comparison, selection), NOTE]
            yield Table(f"{comparison.name}-grades", title, COLUMNS, lines, notes=notes)


def graded(comparison: Comparison, selection: str) -> Iterator[list[str]]:
    unit = next((row.training_seconds for row in comparison.rows if row.name == "ordinary"), None)
    places = {"auroc": comparison.data.ood_summary[0], "ece": "", "nll": ""}
    for row in comparison.rows:
        if row.done and (grades := GRADES.get(re.sub("-(gen|av|syn)$", "", row.name))):
            means = (row.mean(metric, selection, ood_set) for metric, ood_set in places.items())
            auroc, ece, nll = (wording.number(mean, comparison.style.digits) for mean in means)
            inference = f"{row.relative_time:.1f}×" if row.timing else "n/a"
            training = f"{row.training_seconds / unit:.1f}×" if unit and row.training_seconds else "n/a"
            label = wording.flagged(row, selection)
            yield [label, auroc, grades[0], ece, nll, grades[1], inference, grades[2], training, *grades[3:]]
