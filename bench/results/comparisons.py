"""Runs grouped as tables show them: by data, then by row. Runs with different settings are never pooled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bench import stats
from bench.common.words import grouped
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.results import focus
from bench.results.answers import Answers, answers
from bench.results.examples import Examples, examples
from bench.results.gaps import own_margins, sample_margin
from bench.results.measures import METRICS, POSTER_METRICS, Metrics
from bench.results.recommendation import Recommendation, recommend
from bench.results.rows import EVERY_OOD, Row
from bench.results.runs import AnyRun, Run

MOST_PLOTTED = 10


@dataclass(frozen=True, kw_only=True)
class Style:
    """How tables and figures show a comparison."""

    metrics: Sequence[str] = POSTER_METRICS
    metrics_given: bool = False
    """If not, the main table has those that fit the comparison."""
    rows: Sequence[str] = ()
    """The names of those to show, in their order. By default all are shown."""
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
    whole: "Comparison | None" = field(default=None, repr=False)
    """The one that a report's options have cut this from."""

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
    def is_for_shipping(self) -> bool:
        """Whether it is on the user's own data, where the question is which row to ship, and not which ranks first."""
        return self.data.is_own and not self.data.is_benchmark and Role.VAL in self.data.sets

    def to_ship(self, selection: Selection) -> Row | None:
        """On the user's own data, the row that `export --selection` takes."""
        if not self.is_for_shipping:
            return None
        found = self.recommendation if selection == self.shipped_selection else recommend(self.rows, selection)
        return found.row if found else None

    def answers(self, row: Row, selection: Selection) -> Answers:
        return answers(row, selection, self.weights(self.all_ood) if self.all_ood else {})

    @cached_property
    def examples(self) -> Examples:
        """They do not depend on a report's options, since the run has stored the previews of these alone."""
        return self.whole.examples if self.whole else examples(self.data, self.rows, self.selections)

    @cached_property
    def detectors(self) -> list[Row]:
        """Where it compares OOD detectors on one network, the rows that keep that network's probabilities."""
        return focus.detectors(self.rows, self.selection) if self.all_ood else []

    @property
    def is_poster(self) -> bool:
        """Whether its main table is the one of AE-DNN's poster."""
        return self.data.of_paper and (self.style.metrics_given or not self.detectors)

    @property
    def main_metrics(self) -> list[str]:
        """Those of the main table."""
        if self.style.metrics_given or self.is_poster:
            return self._with_usual_brier(self.style.metrics)
        return [*(() if self.detectors else self.classification_metrics), *focus.DETECTION]

    @property
    def classification_metrics(self) -> list[str]:
        return self._with_usual_brier(focus.CLASSIFICATION)

    def _with_usual_brier(self, names: Iterable[str]) -> list[str]:
        # A table from an earlier release has only the one over K, and not the number of classes.
        has_usual = all(row.values("brier_sum", self.selection) for row in self.rows if row.done)
        usual = {"brier": "brier_sum"} if has_usual and not self.data.of_paper else {}
        return list(dict.fromkeys(usual.get(name, name) for name in names))

    @cached_property
    def lead(self) -> tuple[str, str]:
        """The metric that the rows are ranked by, and its OOD set."""
        places = {name: self.all_ood if self.metrics[name].needs_ood else "" for name in self.main_metrics}
        known = [name for name, at in places.items() if any(row.values(name, self.selection, at) for row in self.rows)]
        by_nll = not self.detectors and focus.are_calibrators(self.rows, self.selection, self.all_ood)
        preferred = ("nll", "auroc") if by_nll else ("auroc", "nll")
        metric = next((name for name in preferred if name in known), [*known, *places][0])
        return metric, places[metric]

    @property
    def shifts(self) -> list[str]:
        """The shifted sets that any row has values on."""
        return list(dict.fromkeys(name for row in self.rows for name in row.shifts))

    @property
    def stored_rows(self) -> list[Row]:
        return [row for row in self.rows if row.stored]

    def in_percent(self, metric: str) -> bool:
        """Whether `--percent` is given, and the metric is a share."""
        return self.style.percent and self.metrics[metric].limits == (0, 1)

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
        """Those of `stored_rows` that fit in a figure: those of `--plot`, or Ordinary, the user's and the leaders."""
        rows = self.stored_rows
        chosen = [row for row in rows if row.name in self.style.plot]
        if not self.style.plot:
            ranked = self.standing("auroc" if self.all_ood else "accuracy", self.selection, self.all_ood)
            plain, own = [row for row in rows if row.name == "ordinary"], [row for row in rows if row.is_own]
            leaders = [*plain[:1], *own[: MOST_PLOTTED // 2], *(group[0] for group in ranked), *rows]
            chosen = [row for row in dict.fromkeys(leaders) if row.stored][:MOST_PLOTTED]
        return [replace(row, look=look) for look, row in enumerate(row for row in rows if row in chosen)]

    def standing(self, metric: str, selection: str, ood_set: str = "") -> list[list[Row]]:
        """The rows that can lead, from the best. Those with the very same values share a list."""
        table = self._table(metric, selection, ood_set)
        groups = stats.order(table, higher_is_better=self.metrics[metric].higher_is_better)
        return [[self.rows[index] for index in group] for group in groups]

    def ranked(self, metric: str, selection: str, ood_set: str = "") -> list[Row]:
        """Every row, from the best. Those that cannot lead come last."""
        leading = [row for group in self.standing(metric, selection, ood_set) for row in group]
        sign = -1 if self.metrics[metric].higher_is_better else 1
        others = {row: sign * row.mean(metric, selection, ood_set) for row in self.rows if row not in leading}
        return [*leading, *sorted(others, key=lambda row: (np.isnan(others[row]), others[row]))]

    def intervals(self, row: Row, metric: str, selection: Selection, ood_sets: Sequence[str]) -> list[list[float]]:
        """For each OOD set, the ends of the mean's 95% interval, from the seeds and from the test samples."""
        values = [row.values(metric, selection, name) for name in ood_sets]
        runs = row.having(selection).stored if all(values) else []
        of_samples = own_margins(runs, metric, selection, list(map(self.weights, ood_sets)))
        of_seeds = (stats.paired(each, np.zeros(len(each))) for each in values)
        gaps = (stats.Gap(s.mean, s.n, s.high - s.mean, margin) for s, margin in zip(of_seeds, of_samples, strict=True))
        return [np.clip([g.mean - g.margin, g.mean + g.margin], *self.metrics[metric].limits).tolist() for g in gaps]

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
