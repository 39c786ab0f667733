"""How the built-in reports word values, and the caveats that go with them."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from bench.core.errors import listed
from bench.core.recipe import PRETRAINED, paper_recipe
from bench.store.comparisons import Comparison, Row
from bench.store.measures import COLLAPSED

SELECTIONS = {
    "paper": "the epoch with the best validation AUROC",
    "id-only": "the epoch with the best validation NLL",
}
_SWITCHES = {
    "gan.bank": "GAN images drawn once, not at each step",
    "flip": "random flips",
    "crop": "random crops",
    "finetune": "fine-tuning",
}


def caption(comparison: Comparison, subject: str, selection: str = "") -> str:
    return f"{comparison.data.label}: {subject}." + f" Selection {selection}." * bool(selection)


def number(value: float, digits: int, *, signed: bool = False) -> str:
    return "n/a" if math.isnan(value) else f"{value:{'+' * signed}z.{digits}f}".replace("-", "−")


def mean_and_std(values: Sequence[float], digits: int = 3) -> str:
    """With the sample standard deviation, which one value does not have."""
    if not values:
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return number(statistics.fmean(values), digits) + spread


def interval(low: float, high: float, digits: int) -> str:
    return "" if math.isnan(low) else f"[{number(low, digits, signed=True)}, {number(high, digits, signed=True)}]"


def seeds_of(row: Row) -> str:
    return str(len(row.done)) + (f" of {len(row.runs)}" if len(row.done) < len(row.runs) else "")


def flagged(row: Row, selection: str) -> str:
    return row.label + " †" * bool(row.collapsed(selection))


def caveats(comparison: Comparison, selection: str) -> list[str]:
    """What belongs under every table of these rows' results."""
    collapses = [
        f"† {row.label} {COLLAPSED} in {count} of {len(row.done)} seeds, which still count."
        for row in comparison.rows
        if (count := row.collapsed(selection))
    ]
    rows = comparison.rows
    return [*collapses, *absent_seeds(rows), *recipe_notes(comparison), *pretraining(rows), *comparison.data.caveats()]


def pretraining(rows: Iterable[Row]) -> list[str]:
    recipes = (row.runs[0].spec.recipe for row in rows)
    uses = dict.fromkeys((each["backbone"], "fine-tuned" if each.get("finetune") else "frozen") for each in recipes)
    return [
        f"The backbone {backbone} ({use}) is pretrained: it has seen other images, perhaps these very ones or their "
        "OOD classes."
        for backbone, use in uses
        if backbone.startswith(PRETRAINED)
    ]


def absent_seeds(rows: Iterable[Row]) -> list[str]:
    notes = []
    for row in rows:
        by_cause: dict[str, list[str]] = {}
        for run in row.runs:
            if run.status != "done":
                cause = run.status + f" ({run.reason.rstrip('.')})" * bool(run.reason)
                by_cause.setdefault(cause, []).append(str(run.spec.seed))
        for cause, seeds in by_cause.items():
            notes.append(f"{row.label}, seed{'s' * (len(seeds) > 1)} {listed(seeds)}: {cause}.")
    return notes


def departures(row: Row) -> list[str]:
    """Each way in which the row's recipe is not the paper's."""
    paper = paper_recipe()
    recipe = row.runs[0].spec.recipe
    return [_departure(key, recipe[key], paper) for key in paper if recipe.get(key, paper[key]) != paper[key]]


def recipe_notes(comparison: Comparison) -> list[str]:
    """The departures of all rows in one sentence, with the rows where they do not hold for all."""
    labels: dict[str, list[str]] = {}
    for row in comparison.rows:
        for departure in departures(row):
            labels.setdefault(departure, []).append(row.label)
    with_gan = sum("gan.width" in row.runs[0].spec.recipe for row in comparison.rows)
    parts = []
    for departure, rows in labels.items():
        everywhere = len(rows) == (with_gan if departure.lower().startswith("gan") else len(comparison.rows))
        others = [row.label for row in comparison.rows if row.label not in rows]
        some = f" except in {listed(others)}" if len(others) < len(rows) else f" in {listed(rows)}"
        parts.append(departure + ("" if everywhere else f",{some}"))
    return [f"Shortened or changed from the paper's recipe: {'; '.join(parts)}."] if parts else []


def _departure(key: str, value: object, paper: Mapping[str, object]) -> str:
    return _SWITCHES.get(key, f"{key} {value}, not {paper[key]}")
