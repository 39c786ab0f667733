"""How the built-in reports word values, and the caveats that go with them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from bench.common.words import counted, duration, listed, plural, some
from bench.core.blocks import Note
from bench.core.roles import Selection
from bench.results.comparisons import Comparison
from bench.results.measures import BELOW_CHANCE, COLLAPSED
from bench.results.rows import Row
from bench.results.runs import Status
from bench.stats import Gap
from bench.training.recipe import paper_recipe

__all__ = [
    "absent_seeds",
    "caption",
    "caveats",
    "counted",
    "departures",
    "duration",
    "figure_caption",
    "flag_notes",
    "flagged",
    "gap",
    "interval",
    "listed",
    "mean_and_std",
    "method_notes",
    "number",
    "pretraining",
    "recipe_notes",
    "replaced_weights",
    "seeds_of",
    "selections",
    "some",
]

_SWITCHES = {
    "gan.bank": "GAN images drawn once, not at each step",
    "flip": "random flips",
    "crop": "random crops",
    "finetune": "fine-tuning",
    "new_head": "a new head",
    "balance": "balanced classes",
    "keep_last": "the last epoch kept too",
}


def caption(comparison: Comparison, subject: str, selection: str = "") -> str:
    chosen = selection and any(row.trained for row in comparison.rows)
    return f"{comparison.data.label}: {subject}." + (f" {_selection(comparison, selection)}" if chosen else "")


def figure_caption(comparison: Comparison, subject: str, selection: str = "") -> str:
    """For a figure of `comparison.figure_rows`."""
    shown, stored = len(comparison.figure_rows), len(comparison.stored_rows)
    how = "as chosen with --plot" if comparison.style.plot else "the leaders on the test images; --plot chooses others"
    some_shown = [f"Of {stored} rows, {shown} are shown: {how}."] if shown < stored else []
    flags = flag_notes(comparison.figure_rows, selection or comparison.selection)
    return " ".join([caption(comparison, subject, selection), *some_shown, *flags])


def _selection(comparison: Comparison, selection: str, *, explained: bool = False) -> str:
    rule = Selection(selection).description
    if not comparison.data.of_paper:
        return f"At {rule}."
    return f"Selection {selection}: {rule}." if explained else f"Selection {selection}."


def selections(comparison: Comparison) -> dict[Selection, str]:
    """Those that need a table of their own, each with a sentence. A given network has no epochs to choose from."""
    first, *others = comparison.selections
    values = [
        [[m.value for run in row.done for m in run.measurements if m.selection == each] for row in comparison.rows]
        for each in comparison.selections
    ]
    if not any(row.trained for row in comparison.rows) and all(str(each) == str(values[0]) for each in values):
        return {first: f"{listed(dict.fromkeys(row.spec.model.backbone for row in comparison.rows))}, as it was given."}
    return {each: _selection(comparison, each, explained=True) for each in (first, *others)}


def number(value: float, digits: int, *, signed: bool = False) -> str:
    return "n/a" if math.isnan(value) else f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def mean_and_std(values: Sequence[float], digits: int = 3) -> str:
    """With the sample standard deviation, which one value does not have."""
    if not values:
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return number(statistics.fmean(values), digits) + spread


def interval(low: float, high: float, digits: int) -> str:
    return "" if math.isnan(low) else f"[{number(low, digits, signed=True)}, {number(high, digits, signed=True)}]"


def gap(found: Gap, digits: int) -> str:
    """Its 95% interval, with the margin that each source of error gives."""
    margins = {counted(found.seeds, "seed"): found.seed_margin, "the test images": found.image_margin}
    sources = [f"±{number(each, digits)} from {name}" for name, each in margins.items() if not math.isnan(each)]
    if not sources:
        return "no interval: that needs two shared seeds, or the predictions"
    low, high = (number(found.mean + side * found.margin, digits) for side in (-1, 1))
    return f"95% interval {low} to {high}: {', '.join(sources)}"


def seeds_of(row: Row) -> str:
    return str(len(row.done)) + (f" of {len(row.runs)}" if len(row.done) < len(row.runs) else "")


def flagged(row: Row, selection: str) -> str:
    return row.label + " †" * bool(row.collapsed(selection)) + " §" * bool(row.score_faults(selection))


def flag_notes(rows: Sequence[Row], selection: str) -> list[str]:
    """What the marks of `flagged` mean for these rows."""
    return [*_collapses(rows, selection), *_score_faults(rows, selection)]


def method_notes(rows: Sequence[Row]) -> list[str]:
    """What the methods said of their own fits, such as a parameter that the data made them change."""
    return list(dict.fromkeys(f"{row.label}: {note}" for row in rows for run in row.stored for note in run.notes))


def caveats(comparison: Comparison, selection: str) -> list[str]:
    """What belongs under every table of these rows' results."""
    rows, data = comparison.rows, [Note(each, "caveats on the data") for each in comparison.data.caveats()]
    notes = [Note(each, "methods' own notes") for each in method_notes(rows)]
    return [
        *flag_notes(rows, selection),
        *absent_seeds(rows),
        *_without_selection(rows, selection),
        *replaced_weights(rows),
        *_unequal_seeds(rows),
        *_mixed_devices(rows),
        *_stacks(rows),
        *notes,
        *recipe_notes(comparison),
        *pretraining(rows),
        *data,
    ]


def _collapses(rows: Sequence[Row], selection: str) -> Iterator[Note]:
    labels: dict[str, list[str]] = {}
    for row in (row for row in rows if row.collapsed(selection)):
        kinds = {m.note for run in row.done for m in run.measurements if m.collapsed and m.selection == selection}
        how = COLLAPSED if kinds == {COLLAPSED} else "stayed near chance"
        text = f"{how} in {row.collapsed(selection)} of {len(row.done)} seeds, which still count."
        if not row.trained:
            text += (
                " The given weights probably expect another normalisation (`mean` and `std`), or another order "
                "of the classes."
            )
        labels.setdefault(text, []).append(row.label)
    return (Note(f"† {some(names)} {text}", explains_mark=True) for text, names in labels.items())


def _score_faults(rows: Sequence[Row], selection: str) -> Iterator[Note]:
    labels: dict[str, list[str]] = {}
    for row in rows:
        for fault, count in Counter(row.score_faults(selection)).items():
            sets = row.faulty_sets(selection)
            where = f", against {some(sets)}" if 0 < len(sets) < len(row.runs[0].data.ood_sets) else ""
            doubt = "; noise could explain it" if fault == BELOW_CHANCE else ""
            text = f"{fault}{where}, in {count} of {counted(len(row.done), 'seed')}{doubt}"
            labels.setdefault(text, []).append(row.label)
    return (Note(f"§ {listed(names)}: {text}.", explains_mark=True) for text, names in labels.items())


def _without_selection(rows: Sequence[Row], selection: str) -> list[str]:
    names = [row.label for row in rows if any(selection not in run.spec.evaluations for run in row.done)]
    return [f"{some(names)}: run without this selection in some seed, so it cannot lead the report."] if names else []


def _unequal_seeds(rows: Sequence[Row]) -> list[str]:
    if len({frozenset(run.spec.seed for run in row.done) for row in rows if row.done}) < 2:
        return []
    return [
        "The rows have different seeds. Means are over a row's own, but two rows are ranked on those that they share."
    ]


def _mixed_devices(rows: Sequence[Row]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for row in rows:
        records = (each for run in row.stored for each in run.networks)
        devices = {each["provenance"]["device"] for each in records} or {run.provenance["device"] for run in row.done}
        # Format 1 did not record a CPU's instruction set.
        devices = {each for each in devices if each and not any(other.startswith(f"{each} (") for other in devices)}
        if len(devices) > 1:
            labels.setdefault(listed(sorted(devices)), []).append(row.label)
    return [
        Note(f"{some(names)}: trained on {each}, which round differently.", "mixed devices")
        for each, names in labels.items()
    ]


def _stacks(rows: Sequence[Row]) -> list[str]:
    names = [
        row.label for row in rows if any("stack" in each["provenance"] for run in row.stored for each in run.networks)
    ]
    return [Note(f"{some(names)}: trained with --stack, which rounds differently.", "stacking")] if names else []


def pretraining(rows: Iterable[Row]) -> list[str]:
    uses = dict.fromkeys((row.spec.recipe["backbone"], _use(row)) for row in rows if row.pretrained)
    seen = "it has seen other images, perhaps these very ones or their OOD classes"
    return [Note(f"The backbone {name} ({use}) is pretrained: {seen}.", "a pretrained backbone") for name, use in uses]


def _use(row: Row) -> str:
    return "as published" if not row.trained else "fine-tuned" if row.spec.recipe.get("finetune") else "frozen"


def absent_seeds(rows: Iterable[Row]) -> list[str]:
    notes = []
    for row in rows:
        by_cause: dict[str, list[str]] = {}
        for run in row.runs:
            if run.status != Status.DONE:
                cause = f"{run.status} ({run.reason.rstrip('.')})" if run.reason else run.status
                by_cause.setdefault(cause, []).append(str(run.spec.seed))
        for cause, seeds in by_cause.items():
            notes.append(f"{row.label}, {plural('seed', len(seeds))} {listed(seeds)}: {cause}.")
    return notes


def replaced_weights(rows: Iterable[Row]) -> list[str]:
    names = [row.label for row in rows if row.replaced]
    text = "other weights have since taken the place of these, so they are neither ranked nor exported"
    return [f"{some(names)}: {text}. Run such a row again for the current weights."] if names else []


def departures(row: Row) -> dict[str, str]:
    """How the row's recipe differs from the paper's, by setting."""
    recipe = row.spec.recipe if row.trained else {}
    changed = {key: value for key, value in paper_recipe().items() if recipe.get(key, value) != value}
    return {key: _SWITCHES.get(key, f"{key} {recipe[key]}, not {value}") for key, value in changed.items()}


def recipe_notes(comparison: Comparison) -> list[str]:
    """The departures of all rows in one sentence, with the rows where they do not hold for all."""
    if not comparison.data.of_paper:
        return _own_recipes(comparison.rows)
    labels: dict[tuple[str, str], list[str]] = {}
    for row in comparison.rows:
        for departure in departures(row).items():
            labels.setdefault(departure, []).append(row.label)
    with_gan = sum("gan.width" in row.spec.recipe for row in comparison.rows)
    parts = []
    for (key, text), rows in labels.items():
        everywhere = len(rows) == (with_gan if key.startswith("gan.") else len(comparison.rows))
        others = [row.label for row in comparison.rows if row.label not in rows]
        some = f" except in {listed(others)}" if len(others) < len(rows) else f" in {listed(rows)}"
        parts.append(text if everywhere else f"{text},{some}")
    text = f"Shortened or changed from the paper's recipe: {'; '.join(parts)}."
    return [Note(text, "a changed recipe")] if parts else []


def _own_recipes(rows: Sequence[Row]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for row in (row for row in rows if row.trained and "epochs" in row.spec.recipe):
        recipe = row.spec.recipe
        labels.setdefault(f"{recipe['backbone']}, {counted(recipe['epochs'], 'epoch')}", []).append(row.label)
    parts = [text if len(names) == len(rows) else f"{text} for {some(names)}" for text, names in labels.items()]
    return [Note(f"Training: {'; '.join(parts)}.", "the training")] if parts else []
