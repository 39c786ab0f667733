"""Runs grouped as tables show them: by data, then by row. Runs with different settings are never pooled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bench import stats
from bench.common.words import grouped
from bench.core.roles import Selection
from bench.data.info import DataInfo
from bench.results.gaps import sample_margin
from bench.results.measures import METRICS, POSTER_METRICS, Metrics
from bench.results.recommendation import Recommendation, recommend
from bench.results.rows import EVERY_OOD, Row
from bench.results.runs import AnyRun, Run

MOST_PLOTTED = 10


@dataclass(frozen=True, kw_only=True)
class Style:
    """How tables and figures show a comparison."""

    metrics: Sequence[str] = POSTER_METRICS
    digits: int = 3
    mark: str = "best"
    percent: bool = False
    families: bool = False
    histograms: bool = True
    plot: Sequence[str] = ()
    """The rows of the figures. By default they are the leaders."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The rows that ran on the same data. `name` is the pair's, with a suffix if it ran on several versions of it."""

    name: str
    data: DataInfo
    rows: Sequence[Row]
    selections: Sequence[Selection]
    style: Style = field(default_factory=Style)
    metrics: Metrics = field(default_factory=lambda: METRICS)

    @property
    def selection(self) -> Selection:
        """The one that leads: it is shown first, and alone where there is room for only one."""
        return self.selections[0]

    @property
    def shipped_selection(self) -> Selection:
        """The one that `export` takes by default."""
        return Selection.ID_ONLY if Selection.ID_ONLY in self.selections else self.selection

    @cached_property
    def recommendation(self) -> Recommendation | None:
        """The row that `export` takes by default. None if no row is fit to ship, or none has predictions."""
        return recommend(self.rows, self.shipped_selection)

    @property
    def shifts(self) -> list[str]:
        """The shifted sets that any row has values on."""
        return list(dict.fromkeys(name for row in self.rows for name in row.shifts))

    @property
    def stored_rows(self) -> list[Row]:
        return [row for row in self.rows if row.stored]

    def columns(self, metrics: Iterable[str]) -> list[tuple[str, str]]:
        """Each metric with each OOD set that it applies to. A group stands for its sets."""
        return [
            (name, ood) for name in metrics for ood in (self.data.ood_summary if self.metrics[name].needs_ood else [""])
        ]

    @property
    def all_ood(self) -> str:
        """What stands for all OOD sets together, wherever one can be named. Empty if there are none."""
        return EVERY_OOD if len(summary := self.data.ood_summary) > 1 else "".join(summary)

    @cached_property
    def figure_rows(self) -> list[Row]:
        """Those of `stored_rows` that fit in a figure: the user's choice, or else Ordinary and the leaders."""
        rows = self.stored_rows
        chosen = [row for row in rows if row.name in self.style.plot]
        if not self.style.plot:
            ranked = self.standing("auroc" if self.all_ood else "accuracy", self.selection, self.all_ood)
            leaders = [*[row for row in rows if row.name == "ordinary"][:1], *(group[0] for group in ranked), *rows]
            chosen = [row for row in dict.fromkeys(leaders) if row.stored][:MOST_PLOTTED]
        return [replace(row, look=look) for look, row in enumerate(row for row in rows if row in chosen)]

    def standing(self, metric: str, selection: str, ood_set: str = "") -> list[list[Row]]:
        """The rows that can lead, from the best. Those with the very same values share a list."""
        table = self._table(metric, selection, ood_set)
        groups = stats.order(table, higher_is_better=self.metrics[metric].higher_is_better)
        return [[self.rows[index] for index in group] for group in groups]

    def rank(self, metric: str, selection: str, ood_set: str = "") -> stats.Ranking:
        table = self._table(metric, selection, ood_set)
        return stats.rank(table, higher_is_better=self.metrics[metric].higher_is_better)

    def gap(self, first: Row, second: Row, metric: str, selection: str, ood_set: str = "") -> stats.Gap:
        """`first` less `second` on the seeds that they share, with the margins of the seeds and of the test samples."""
        ours, theirs = (row.by_seed(metric, selection, ood_set) for row in (first, second))
        if not (seeds := sorted(ours.keys() & theirs.keys())):
            unpaired = first.mean(metric, selection, ood_set) - second.mean(metric, selection, ood_set)
            return stats.Gap(unpaired, 0, np.nan, np.nan)
        over_seeds = stats.paired([ours[seed] for seed in seeds], [theirs[seed] for seed in seeds])
        one, other = ([run for run in row.stored if run.spec.seed in seeds] for row in (first, second))
        stored = len(one) == len(other) == len(seeds)
        over_samples = sample_margin(one, other, metric, selection, self.weights(ood_set)) if stored else np.nan
        return stats.Gap(over_seeds.mean, len(seeds), over_seeds.high - over_seeds.mean, over_samples)

    def weights(self, ood_set: str) -> dict[str, float]:
        """The share of each OOD set in the mean that a group or `all_ood` stands for."""
        names = self.data.ood_summary if ood_set == EVERY_OOD else [ood_set]
        groups = [self.data.groups.get(name, [name]) for name in names]
        return {name: 1 / len(groups) / len(group) for group in groups for name in group}

    def _table(self, metric: str, selection: str, ood_set: str) -> list[list[float]]:
        found = [row.by_seed(metric, selection, ood_set) if row.can_lead(selection) else {} for row in self.rows]
        seeds = sorted({seed for each in found for seed in each})
        return [[each.get(seed, np.nan) for seed in seeds] for each in found]


def compare(runs: Sequence[AnyRun], metrics: Metrics = METRICS) -> Iterator[Comparison]:
    by_data = grouped((run.spec.data, run) for run in sorted(runs, key=lambda run: run.spec.seed))
    # A folder knows more about its data than a table does.
    infos = {run.spec.data: run.data for run in sorted(runs, key=lambda run: isinstance(run, Run))}
    pairs = [info.pair for info in infos.values()]
    for key, on_data in by_data.items():
        info, variants = infos[key], grouped((run.spec.variant, run) for run in on_data)
        name = info.pair + (f"-{key[:6]}" if pairs.count(info.pair) > 1 else "")
        if sum(each.label == info.label for each in infos.values()) > 1:
            count = sum(each.count for role, each in info.sets.items() if not role.is_ood and not role.shift)
            size = f", {count:,} ID {info.noun}s" if count else ""
            info = replace(info, label=f"{info.label} (version {key[:6]}{size})")
        rows = [replace(row, look=look) for look, row in enumerate(_rows(list(variants.values())))]
        yield Comparison(name, info, rows, _selections([run for row in rows for run in row.runs]), metrics=metrics)


def _selections(runs: Sequence[AnyRun]) -> list[Selection]:
    """The first leads, so every run must have it. Where merged runs disagree, it is one that has seen no OOD sample."""
    every = list(dict.fromkeys(each for run in runs for each in run.spec.evaluations))
    asked = [list(run.spec.evaluations) for run in runs if not run.spec.outdated]
    shared = [each for each in every if all(each in own for own in asked)]
    leads = [own[0] for own in asked if own[0] in shared]
    lead = min(leads or shared or every, key=lambda each: Selection(each).sees_ood, default=None)
    return sorted(every, key=lambda each: each != lead)


def _rows(variants: Sequence[list[AnyRun]]) -> Iterator[Row]:
    by_name = grouped((runs[0].spec.row, runs) for runs in variants if not runs[0].spec.sweep_of)
    for name, same_name in by_name.items():
        same_name.sort(key=lambda runs: runs[0].spec.replaced)
        settings = [Row(name, name, runs).settings for runs in same_name]
        for runs, own in zip(same_name, settings, strict=True):
            differing = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in settings)]
            differing += ["earlier weights"] if runs[0].spec.replaced else []
            suffix = f" [{', '.join(differing)}]" if differing else ""
            variant = runs[0].spec.variant
            sweep = [Row(name, each[0].spec.label, each) for each in variants if each[0].spec.sweep_of == variant]
            yield Row(name, runs[0].spec.label + suffix, runs, sweep, suffix)
