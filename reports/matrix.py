"""Training methods against detectors, wherever one detector has run on several of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench import Cell, Column, Comparison, Figure, Question, Report, Row, Table, figures, tables, wording

OWN_SCORE = "Own score"
ABOUT = "A line is a trained row, and a column a detector on its network. An empty cell has no result."


@dataclass(frozen=True)
class Place:
    """A line or a column. Two of one label are told apart by their settings."""

    label: str
    settings: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, label: str, settings: Mapping[str, Any]) -> "Place":
        return cls(label, tuple(sorted((key, str(value)) for key, value in settings.items())))

    def title(self, among: Sequence["Place"]) -> str:
        namesakes = [each for each in among if each.label == self.label]
        own = [
            f"{key}={value}" for key, value in self.settings if any((key, value) not in e.settings for e in namesakes)
        ]
        return f"{self.label} [{', '.join(own)}]" if own else self.label


class Matrix(Report):
    name = "matrix"
    label = "Training methods against detectors"
    order, question = 45, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Table | Figure]:
        cells = placed([row for row in comparison.rows if row.done])
        lines, columns = (list(dict.fromkeys(place[side] for place in cells)) for side in (0, 1))
        columns.sort(key=lambda each: each.label != OWN_SCORE)
        shared = [each for each in columns if each.label != OWN_SCORE and sum(each == at for _, at in cells) > 1]
        grid = [[cells.get((line, column)) for column in columns] for line in lines]
        titles = [each.title(lines) for each in lines], [each.title(columns) for each in columns]
        for ood_set in comparison.data.ood_summary if shared else ():
            yield table(comparison, ood_set, grid, *titles)
            yield heat_map(comparison, ood_set, grid, *titles)


def placed(rows: Sequence[Row]) -> dict[tuple[Place, Place], Row]:
    """Each row by its line and column. A row's parameters hold its parent's, under that parent's name."""
    labels = {row.name: row.spec.label for row in rows}
    composed = {row: row.spec.label.split(" on ", 1) for row in rows if "@" in row.name and " on " in row.spec.label}
    labels = {row.spec.params.get("of", ""): parts[1] for row, parts in composed.items()} | labels
    cells: dict[tuple[Place, Place], Row] = {}
    for row in rows:
        params = {key: value for key, value in row.spec.params.items() if key != "of"}
        own = {key: value for key, value in params.items() if "." not in key}
        if (parent := row.spec.params.get("of")) is None:
            cells.setdefault((Place.of(row.spec.label, {**own, **row.spec.recipe}), Place(OWN_SCORE)), row)
            continue
        inherited = {key.rpartition(".")[2]: each for key, each in params.items() if f".{parent}." in f".{key}"}
        inherited.pop("method", None)
        if "of" not in inherited:
            detector = composed[row][0] if row in composed else row.spec.label
            line = Place.of(labels.get(parent, parent), {**inherited, **row.spec.recipe})
            cells.setdefault((line, Place.of(detector, own)), row)
    has_detector = {line for line, column in cells if column.label != OWN_SCORE}
    return {place: row for place, row in cells.items() if place[0] in has_detector}


Grid = Sequence[Sequence[Row | None]]


def table(comparison: Comparison, ood_set: str, grid: Grid, lines: list[str], columns: list[str]) -> Table:
    selection, shown = comparison.selection, replace(comparison, rows=[row for each in grid for row in each if row])
    shown = replace(shown, style=replace(shown.style, mark="best"))
    marked = dict(
        zip(shown.rows, tables.metric_cells(shown, "auroc", selection, ood_set, comparison.style.digits), strict=True)
    )

    def cell(row: Row | None) -> Cell:
        if row is None:
            return Cell("")
        return Cell(marked[row].text + wording.flagged(row, selection).removeprefix(row.label), bold=marked[row].bold)

    notes = [*wording.caveats(shown, selection), f"{ABOUT} Bold is the best mean over the seeds."]
    body = [[Cell(line), *map(cell, rows)] for line, rows in zip(lines, grid, strict=True)]
    caption = wording.caption(comparison, f"AUROC against {ood_set}", selection)
    headings = [Column("Training", align="left"), *map(Column, columns)]
    return Table(f"{comparison.name}-matrix-{ood_set}", caption, headings, body, notes=notes)


def heat_map(comparison: Comparison, ood_set: str, grid: Grid, lines: list[str], columns: list[str]) -> Figure:
    import seaborn

    selection = comparison.selection
    values = [[row.mean("auroc", selection, ood_set) if row else math.nan for row in each] for each in grid]
    figure, axes = figures.canvas(1.6 + 0.3 * len(lines))
    axes.set_axis_on()
    left, bottom = min(0.5, 0.03 + 0.011 * max(map(len, lines))), 1.2 / figure.get_figheight()
    axes.set_position((left, bottom, min(0.99 - left, 0.18 * len(columns)), 1 - 0.3 / figure.get_figheight() - bottom))
    axes.set_title(f"AUROC against {ood_set}", fontsize="medium", loc="left")
    looks = {"cmap": "Blues", "cbar": False, "linewidths": 0.5, "annot": len(columns) <= 12, "fmt": ".3f"}
    seaborn.heatmap(values, xticklabels=columns, yticklabels=lines, ax=axes, **looks)
    axes.grid(False)
    axes.set_xticks(axes.get_xticks(), columns, rotation=35, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="y", rotation=0)
    flags = wording.flag_notes([row for each in grid for row in each if row], selection)
    caption = wording.caption(comparison, f"the mean AUROC against {ood_set}; darker is higher", selection)
    return Figure(f"matrix-{comparison.name}-{ood_set}", " ".join([caption, *flags]), figure)
