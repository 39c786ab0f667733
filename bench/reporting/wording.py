"""How the built-in reports word values, and the caveats that go with them."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bench.core.errors import listed
from bench.core.recipe import paper_recipe
from bench.store.results import Comparison, Row


@dataclass(frozen=True)
class Metric:
    label: str
    group: str
    higher_is_better: bool
    needs_ood: bool = False

    @property
    def title(self) -> str:
        return f"{self.label} {'↑' if self.higher_is_better else '↓'}"


METRICS = {
    "accuracy": Metric("Accuracy", "Generalization", higher_is_better=True),
    "ece": Metric("ECE", "Aleatoric", higher_is_better=False),
    "nll": Metric("NLL", "Aleatoric", higher_is_better=False),
    "brier": Metric("Brier", "Aleatoric", higher_is_better=False),
    "auroc": Metric("AUROC", "Epistemic", higher_is_better=True, needs_ood=True),
}

SELECTIONS = {
    "paper": "the epoch with the best validation AUROC",
    "id-only": "the epoch with the best validation NLL",
}


def mean_and_std(values: Sequence[float], digits: int = 3) -> str:
    """With the sample standard deviation, which one value does not have."""
    if not values:
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def seeds_of(row: Row) -> str:
    return str(len(row.done)) + (f" of {len(row.runs)}" if len(row.done) < len(row.runs) else "")


def absent_seeds(rows: Iterable[Row]) -> list[str]:
    notes = []
    for row in rows:
        by_cause: dict[str, list[str]] = {}
        for run in row.runs:
            if run.status != "done":
                cause = run.failure.cause if run.failure and run.status == "failed" else run.reason
                by_cause.setdefault(run.status + f" ({cause})" * bool(cause), []).append(str(run.spec.seed))
        for cause, seeds in by_cause.items():
            notes.append(f"{row.label}, seed{'s' * (len(seeds) > 1)} {listed(seeds)}: {cause}.")
    return notes


def recipe_notes(comparison: Comparison) -> list[str]:
    """Each way in which the rows' recipes depart from the paper's, and for which rows where not for all."""
    paper = paper_recipe()
    labels: dict[tuple[str, object], list[str]] = {}
    for row in comparison.rows:
        for key, value in row.runs[0].spec.recipe.items():
            if paper.get(key, value) != value:
                labels.setdefault((key, value), []).append(row.label)
    departures = []
    for (key, value), rows in labels.items():
        everywhere = len(rows) == sum(key in row.runs[0].spec.recipe for row in comparison.rows)
        departures.append(_departure(key, value, paper) + ("" if everywhere else f" in {listed(rows)}"))
    return [f"Shortened or changed from the paper's recipe: {'; '.join(departures)}."] if departures else []


def _departure(key: str, value: object, paper: Mapping[str, object]) -> str:
    return "GAN images drawn once, not at each step" if key == "gan.bank" else f"{key} {value}, not {paper[key]}"
