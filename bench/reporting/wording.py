"""How the built-in reports word values, and the caveats that go with them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bench.common.words import counted, duration, grouped, listed, one, plural, some
from bench.core.blocks import Note
from bench.core.roles import Selection
from bench.legacy.table import distinct_devices
from bench.results.comparisons import Comparison
from bench.results.measures import AT_CHANCE, BELOW_CHANCE, COLLAPSED, Flag
from bench.results.rows import Row
from bench.results.runs import Status
from bench.stats import Gap
from bench.training.recipe import paper_recipe

__all__ = [
    "Note",
    "absent_seeds",
    "augmentation",
    "augmentation_params",
    "caption",
    "caveats",
    "counted",
    "departures",
    "duration",
    "figure_caption",
    "flag_notes",
    "flagged",
    "gap",
    "grouped",
    "interval",
    "listed",
    "mean_and_std",
    "method_notes",
    "number",
    "one",
    "ood_title",
    "pretraining",
    "recipe_notes",
    "replaced_weights",
    "seeds_of",
    "selections",
    "share",
    "some",
    "value",
]

_MISFIT = "The given weights probably expect another normalisation (`mean` and `std`), or another order of the classes."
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
    leaders = f"the leaders on the test {comparison.data.noun}s; --plot chooses others"
    how = "as chosen with --plot" if comparison.style.plot else leaders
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
        networks = listed(dict.fromkeys(row.spec.model.backbone for row in comparison.rows))
        return {first: f"Network: {networks}, with its given weights."}
    return {each: _selection(comparison, each, explained=True) for each in (first, *others)}


def number(value: float, digits: int, *, signed: bool = False) -> str:
    return "n/a" if math.isnan(value) else f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def value(comparison: Comparison, metric: str, mean: float) -> str:
    """As the tables give it."""
    digits = comparison.style.digits
    return f"{number(100 * mean, max(0, digits - 2))}%" if comparison.in_percent(metric) else number(mean, digits)


def share(part: float) -> str:
    return "n/a" if math.isnan(part) else f"{part:.1%}"


def ood_title(comparison: Comparison, ood_set: str) -> str:
    """An OOD set, a group, or `comparison.all_ood`."""
    data = comparison.data
    if ood_set in data.groups:
        return f"{ood_set} (mean)"
    if ood_set in data.ood_sets:
        return ood_set
    return f"mean of {listed(data.groups)}" if set(data.ood_summary) == set(data.groups) else "mean of the sets"


def mean_and_std(values: Sequence[float], digits: int = 3) -> str:
    """With the sample standard deviation, which one value does not have."""
    if not values:
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return number(statistics.fmean(values), digits) + spread


def interval(low: float, high: float, digits: int) -> str:
    return "" if math.isnan(low) else f"[{number(low, digits, signed=True)}, {number(high, digits, signed=True)}]"


def gap(found: Gap, digits: int, noun: str = "image") -> str:
    """Its 95% interval, with the margin that each source of error gives."""
    margins = {counted(found.seeds, "seed"): found.seed_margin, f"the test {noun}s": found.image_margin}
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
    said = dict.fromkeys((row.label, note) for row in rows for run in row.stored for note in run.notes)
    return [Note(f"{label}: {note}", "method", rows=[label]) for label, note in said]


def caveats(comparison: Comparison, selection: str) -> list[str]:
    """What belongs under every table of these rows' results."""
    rows = comparison.rows
    return [
        *flag_notes(rows, selection),
        *absent_seeds(rows),
        *_without_selection(rows, selection),
        *replaced_weights(rows),
        *_unequal_seeds(rows),
        *_rounding(rows),
        *method_notes(rows),
        *recipe_notes(comparison),
        *pretraining(rows),
        *(Note(each, "data") for each in comparison.data.caveats()),
    ]


def _collapses(rows: Sequence[Row], selection: str) -> Iterator[Note]:
    def case(row: Row) -> tuple[Flag, int, int, bool]:
        flag = AT_CHANCE if AT_CHANCE in row.flags(selection) else COLLAPSED
        return flag, row.collapsed(selection), len(row.done), row.trained

    cases = grouped((case(row), row.label) for row in rows if row.collapsed(selection))
    for (flag, count, seeds, trained), names in cases.items():
        how = f"stayed {flag}" if flag is AT_CHANCE else flag
        text = f"† {some(names)} {how} in {count} of {seeds} seeds, which still count."
        yield Note(text if trained else f"{text} {_MISFIT}", "flag", flag=flag, rows=names, count=count, seeds=seeds)


def _score_faults(rows: Sequence[Row], selection: str) -> Iterator[Note]:
    def cases_of(row: Row) -> Iterator[tuple[Flag, int, int, tuple[str, ...]]]:
        for flag, count in Counter(row.score_faults(selection)).items():
            sets = row.faulty_sets(selection)
            yield flag, count, len(row.done), tuple(sets) if len(sets) < len(row.runs[0].data.ood_sets) else ()

    cases = grouped((case, row.label) for row in rows for case in cases_of(row))
    for (flag, count, seeds, sets), names in cases.items():
        where = f", against {some(sets)}" if sets else ""
        noise = "; noise could explain it" if flag is BELOW_CHANCE else ""
        text = f"§ {listed(names)}: {flag}{where}, in {count} of {counted(seeds, 'seed')}{noise}."
        yield Note(text, "flag", flag=flag, rows=names, count=count, seeds=seeds, only_sets=sets)


def _without_selection(rows: Sequence[Row], selection: str) -> Iterator[Note]:
    if names := [row.label for row in rows if any(selection not in run.spec.evaluations for run in row.done)]:
        text = f"{some(names)}: run without this selection in some seed, so it cannot lead the report."
        yield Note(text, "seeds", rows=names, lacking=selection)


def _unequal_seeds(rows: Sequence[Row]) -> Iterator[Note]:
    if len({frozenset(run.spec.seed for run in row.done) for row in rows if row.done}) > 1:
        text = "Means are over a row's own, but two rows are ranked on those that they share."
        yield Note(f"The rows have different seeds. {text}", "seeds", unequal=True)


def _rounding(rows: Sequence[Row]) -> Iterator[Note]:
    for devices, names in grouped((_devices(row), row.label) for row in rows).items():
        if len(devices) > 1:
            text = f"{some(names)}: trained on {listed(devices)}, which round differently."
            yield Note(text, "devices", rows=names, devices=devices)
    if names := [row.label for row in rows if any("stack" in each for each in _provenances(row))]:
        yield Note(f"{some(names)}: trained with --stack, which rounds differently.", "stack", rows=names)


def _provenances(row: Row) -> list[dict[str, Any]]:
    """Those of its networks. A table has only one for each seed."""
    networks = [each["provenance"] for run in row.stored for each in run.networks]
    return networks or [run.provenance for run in row.done]


def _devices(row: Row) -> tuple[str, ...]:
    return tuple(distinct_devices({each["device"] for each in _provenances(row)}))


def pretraining(rows: Iterable[Row]) -> list[str]:
    uses = dict.fromkeys((row.spec.recipe["backbone"], _use(row)) for row in rows if row.pretrained)
    seen = "it has seen other images, perhaps these very ones or their OOD classes"
    return [Note(f"The backbone {name} ({use}) is pretrained: {seen}.", "pretrained") for name, use in uses]


def _use(row: Row) -> str:
    return "as published" if not row.trained else "fine-tuned" if row.spec.recipe.get("finetune") else "frozen"


def absent_seeds(rows: Iterable[Row]) -> list[str]:
    notes: list[str] = []
    for row in rows:
        absent = grouped(((run.status, run.reason), run.spec.seed) for run in row.runs if run.status != Status.DONE)
        for (status, reason), seeds in absent.items():
            cause = f"{status} ({reason.rstrip('.')})" if reason else status
            text = f"{row.label}, {plural('seed', len(seeds))} {listed(map(str, seeds))}: {cause}."
            notes.append(Note(text, "seeds", rows=[row.label], absent=seeds, status=status))
    return notes


def replaced_weights(rows: Iterable[Row]) -> list[str]:
    names = [row.label for row in rows if row.spec.replaced]
    text = "other weights have since taken the place of these, so they are neither ranked nor exported"
    return [Note(f"{some(names)}: {text}. Run such a row again for the current weights.", "weights")] if names else []


def augmentation_params(row: Row) -> dict[str, object]:
    """Those that are not at their defaults, by their own names."""
    prefix = f"{row.spec.recipe.get('augment', '')}."
    return {key.removeprefix(prefix): each for key, each in row.spec.recipe.items() if key.startswith(prefix)}


def augmentation(row: Row) -> str:
    """Its name with the parameters that are not at their defaults, or nothing."""
    name = row.spec.recipe.get("augment", "")
    own = [f"{key} = {each}" for key, each in augmentation_params(row).items()]
    return f"{name} with {listed(own)}" if own else name


def departures(row: Row) -> dict[str, str]:
    """How the row's recipe differs from the paper's, by setting."""
    recipe = row.spec.recipe if row.trained else {}
    changed = {key: value for key, value in paper_recipe().items() if recipe.get(key, value) != value}
    texts = _SWITCHES | {"augment": f"the augmentation {augmentation(row)}"}
    return {key: texts.get(key, f"{key} {recipe[key]}, not {value}") for key, value in changed.items()}


def recipe_notes(comparison: Comparison) -> list[str]:
    """The departures of all rows in one sentence, with the rows where they do not hold for all."""
    if not comparison.data.of_paper:
        return _own_recipes(comparison.rows)
    labels = grouped((departure, row.label) for row in comparison.rows for departure in departures(row).items())
    with_gan = sum("gan.width" in row.spec.recipe for row in comparison.rows)
    parts = []
    for (key, text), rows in labels.items():
        everywhere = len(rows) == (with_gan if key.startswith("gan.") else len(comparison.rows))
        others = [row.label for row in comparison.rows if row.label not in rows]
        some = f" except in {listed(others)}" if len(others) < len(rows) else f" in {listed(rows)}"
        parts.append(text if everywhere else f"{text},{some}")
    text = f"Shortened or changed from the AE-DNN paper's recipe: {'; '.join(parts)}."
    return [Note(text, "recipe", changed=[key for key, _ in labels])] if parts else []


def _own_recipes(rows: Sequence[Row]) -> list[str]:
    def trained(row: Row) -> str:
        recipe = row.spec.recipe
        augment = f" with {recipe['augment']}" if "augment" in recipe else ""
        return f"{'a head on ' * row.is_frozen}{recipe['backbone']}, {counted(recipe['epochs'], 'epoch')}{augment}"

    labels = grouped((trained(row), row.label) for row in rows if row.trained and "epochs" in row.spec.recipe)
    parts = [text if len(names) == len(rows) else f"{text} for {some(names)}" for text, names in labels.items()]
    return [Note(f"Training: {'; '.join(parts)}.", "training")] if parts else []
