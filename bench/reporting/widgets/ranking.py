"""The rows from the best, with their intervals, for each selection, metric and OOD set."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.core.blocks import Figure, Widget
from bench.core.roles import Selection
from bench.reporting import figures, wording
from bench.reporting.widgets.choices import measured, ood_choices
from bench.results.comparisons import Comparison
from bench.results.gaps import WITH_OWN_MARGIN

Point = tuple[int, float | None, float | None, float | None]
"""A row's number, its mean, and the ends of its 95% interval."""


def ranking(comparison: Comparison) -> Widget:
    views = {selection: _view(comparison, selection) for selection in wording.selections(comparison)}
    data = {
        "keys": [row.key for row in comparison.rows],
        "lead": comparison.lead,
        "hasSamples": bool(comparison.stored_rows),
        "isForShipping": comparison.is_for_shipping,
        "metrics": {name: _about(comparison, name) for name in measured(comparison)},
        "selections": views,
    }
    return Widget("ranking", data, _figure(comparison, views[comparison.selection]))


def _about(comparison: Comparison, name: str) -> dict[str, Any]:
    metric, digits = comparison.metrics[name], comparison.style.digits
    in_percent = comparison.in_percent(name)
    return {
        "title": metric.full_title if metric.needs_ood else metric.title,
        "inPercent": in_percent,
        "digits": max(0, digits - 2) if in_percent else digits,
        "needsOod": metric.needs_ood,
        "lines": _lines(comparison, name),
    }


def _lines(comparison: Comparison, metric: str) -> str:
    """What the intervals cover."""
    seeds = max(len(row.done) for row in comparison.rows)
    sources = ["the seeds"] if seeds > 1 else []
    sources += [f"the test {comparison.data.noun}s"] if metric in WITH_OWN_MARGIN and comparison.stored_rows else []
    if not sources:
        return "With one seed, there are no intervals here."
    return f"Lines are 95% intervals over {wording.listed(sources)}{', and wide with only two seeds' * (seeds == 2)}."


def _view(comparison: Comparison, selection: Selection) -> dict[str, Any]:
    shipped = comparison.to_ship(selection)
    return {
        "labels": [wording.flagged(row, selection) for row in comparison.rows],
        "tags": ["recommended" if row is shipped else "custom" if row.is_own else "" for row in comparison.rows],
        "points": {name: _points(comparison, name, selection) for name in measured(comparison)},
    }


def _points(comparison: Comparison, metric: str, selection: Selection) -> dict[str, list[Point]]:
    ood_sets = ood_choices(comparison) if comparison.metrics[metric].needs_ood else [""]
    ends = {row: comparison.intervals(row, metric, selection, ood_sets) for row in comparison.rows}
    numbers, digits = {row: at for at, row in enumerate(comparison.rows)}, comparison.style.digits + 5

    def plain(value: float) -> float | None:
        return round(value, digits) if math.isfinite(value) else None

    return {
        name: [
            (numbers[row], plain(row.mean(metric, selection, name)), plain(ends[row][at][0]), plain(ends[row][at][1]))
            for row in comparison.ranked(metric, selection, name)
        ]
        for at, name in enumerate(ood_sets)
    }


def _figure(comparison: Comparison, view: dict[str, Any]) -> Figure:
    import seaborn

    metric, ood_set = comparison.lead
    points: Sequence[Any] = [each for each in view["points"][metric][ood_set] if each[1] is not None]
    rows, means, lows, highs = zip(*points, strict=True)
    places, labels = range(len(rows)), [view["labels"][row] for row in rows]
    title = _about(comparison, metric)["title"] + (f", {wording.ood_title(comparison, ood_set)}" if ood_set else "")
    figure, (axes,) = figures.panels([""], 1, 0.2 + 0.17 * len(rows), title)
    left, box = min(0.6, 0.02 + 0.007 * max(map(len, labels))), axes.get_position()
    axes.set_position((left, box.y0, box.x1 - left, box.height))
    colours = [figures.OOD_COLOUR if view["tags"][row] else figures.ID_COLOUR for row in rows]
    axes.hlines(places, np.array(lows, float), np.array(highs, float), colors=colours)
    seaborn.scatterplot(x=means, y=places, color=colours, ax=axes, zorder=3)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    if comparison.in_percent(metric):
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    subject = "each row's mean on the test sets, from the best"
    flags = wording.flag_notes(comparison.rows, comparison.selection)
    caption = " ".join([wording.caption(comparison, subject, comparison.selection), _lines(comparison, metric), *flags])
    return Figure(f"ranking-{comparison.name}", caption, figure)
