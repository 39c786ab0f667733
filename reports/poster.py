"""The main table, for each pair and selection. On the paper's pairs it is the one of AE-DNN's poster."""

from collections.abc import Iterator
from dataclasses import replace

from bench import Cell, Column, Comparison, Report, Row, Selection, Table, tables, wording

Places = dict[Column, tuple[str, str]]
"""The metric and the OOD set of each column."""

POSTER = {
    "accuracy": Column("Accuracy ↑", group="Generalization"),
    "ece": Column("ECE ↓", group="Aleatoric"),
    "nll": Column("NLL ↓", group="Aleatoric"),
    "brier": Column("Brier ↓", group="Aleatoric"),
    "auroc": Column("AUROC ↑", group="Epistemic"),
}
DETECTION = {"auroc": "AUROC ↑", "fpr95_ood": "FPR95 ↓"}
NOTES = {
    "brier": "Brier is the mean over classes, 1/K of the usual sum.",
    "fpr95_ood": "FPR95 is the share of ID {noun}s that are flagged when 95% of the OOD {noun}s are.",
}
EXPORTED = {"answered": "Answered ↑", "wrong": "Wrong ↓", "passed": "OOD passed ↓"}
ABOUT_EXPORT = (
    "Validation data alone chose the recommended row, so another may rank first on the test {noun}s. “As exported” is "
    "for the seed and the default thresholds that bench export takes: the share of test {noun}s that it calls "
    "reliable, the share of those answers that are wrong, and the share of any OOD {noun}s that it calls reliable."
)


class Poster(Report):
    name = "poster"
    label = "Results"
    order = 10

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        for selection, about in wording.selections(comparison).items():
            yield main_table(in_order(comparison, selection), comparison, selection, about)


def in_order(comparison: Comparison, selection: Selection) -> list[Row]:
    """From the best, unless the poster or the user has given an order."""
    if comparison.is_poster or comparison.style.rows:
        return list(comparison.rows)
    ranked = comparison.ranked(comparison.lead[0], selection, comparison.lead[1])
    families = list(dict.fromkeys(row.family for row in comparison.rows))
    return sorted(ranked, key=lambda row: families.index(row.family) if comparison.style.families else 0)


def main_table(rows: list[Row], comparison: Comparison, selection: Selection, about: str) -> Table:
    shown, noun, metrics = replace(comparison, rows=rows), comparison.data.noun, comparison.main_metrics
    is_of_detectors = bool(comparison.detectors) and not comparison.style.metrics_given
    if not is_of_detectors and any(row.values("set_size", comparison.selection) for row in rows):
        metrics = list(dict.fromkeys([*metrics, "coverage", "set_size"]))
    places = places_of(comparison, metrics, every_set=is_of_detectors)
    columns = tables.metric_columns(shown, selection, places, comparison.style.digits, histograms=True)
    notes = [NOTES[name].format(noun=noun) for name in NOTES if any(name == each for each, _ in places.values())]
    if shipped := comparison.to_ship(selection):
        columns = exported(comparison, rows, selection) | columns
        notes.append(ABOUT_EXPORT.format(noun=noun))
    seeds = tables.seeds_column(shown, selection)
    if (
        not (comparison.is_poster or comparison.style.metrics_given)
        and len(counts := {cell.text for cells in seeds.values() for cell in cells}) == 1
    ):
        seeds, about = {}, f"{about} Seeds: n = {counts.pop()}."
    name, caption = f"{comparison.name}-{selection}", f"{comparison.data.label}. {about}"
    if is_of_detectors:
        caption, others = shared(comparison, selection, caption)
        notes += others
    table = tables.row_table(name, caption, shown, selection, columns | seeds, notes)
    tags = {**table.tags, **{at: "recommended" for at, row in enumerate(rows) if row is shipped}}
    return replace(table, tags=tags, selection=selection)


def places_of(comparison: Comparison, metrics: list[str], *, every_set: bool) -> Places:
    """The metrics of the ID set, and then a group of columns for each OOD set. A mean stands before its parts."""
    data, about = comparison.data, comparison.metrics
    plain = {name: Column(about[name].title, group=about[name].group) for name in metrics}
    if len(data.ood_sets) < 2 and (comparison.is_poster or comparison.style.metrics_given):
        columns = plain | POSTER if comparison.is_poster else plain
        return {columns[name]: (name, ood_set) for name, ood_set in comparison.columns(metrics)}
    sets = [comparison.all_ood, *data.ood_summary, *(data.ood_sets if every_set else ())] if data.ood_sets else []
    places = {plain[name]: (name, "") for name in metrics if not about[name].needs_ood}
    for ood_set in dict.fromkeys(sets):
        for name in (name for name in metrics if about[name].needs_ood):
            title = DETECTION.get(name, about[name].full_title)
            group = wording.ood_title(comparison, ood_set) if data.ood_sets[1:] else f"OOD: {ood_set}"
            places[Column(title, group=group)] = name, ood_set
    return places


def exported(comparison: Comparison, rows: list[Row], selection: Selection) -> dict[Column, list[Cell]]:
    found = [vars(comparison.answers(row, selection)) for row in rows]
    return {
        Column(title, group="As exported"): [Cell(wording.share(each[name])) for each in found]
        for name, title in EXPORTED.items()
        if comparison.all_ood or name != "passed"
    }


def shared(comparison: Comparison, selection: Selection, caption: str) -> tuple[str, list[str]]:
    """The caption with the values that the detectors share, and a note on the rows that have others."""
    same = max(comparison.detectors, key=lambda row: len(row.done))

    def values(row: Row) -> dict[str, str]:
        means = {name: row.mean(name, selection) for name in comparison.classification_metrics}
        return {name: wording.value(comparison, name, mean) for name, mean in means.items()}

    def described(some: dict[str, str]) -> str:
        labels = (comparison.metrics[name].label for name in some)
        return wording.listed(
            f"{label.replace('Acc', 'acc')} {each}" for label, each in zip(labels, some.values(), strict=True)
        )

    usual, others = values(same), [row for row in comparison.rows if row.done and row not in comparison.detectors]
    own = {row: {name: each for name, each in values(row).items() if each != usual[name]} for row in others}
    exceptions = [f"{row.label} has {described(each)}" for row, each in own.items() if each]
    note = f"These rows change the network's probabilities: {'; '.join(exceptions)}."
    return f"{caption} The network has {described(usual)}.", [note] if exceptions else []
