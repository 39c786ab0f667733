"""Runs the searches of all rows and pairs, a round at a time. Each trial is an ordinary job with the seed 0."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from rich.console import Console

from bench.common.errors import BenchError, choose
from bench.common.files import as_typed
from bench.common.hashing import digest
from bench.common.words import counted, listed
from bench.config.grid import Grid
from bench.core.roles import Role, Selection
from bench.planning.building import row_tree
from bench.planning.job import Job
from bench.planning.plan import Plan, check_size, plan
from bench.planning.rows import Rows
from bench.planning.trees import RowTree
from bench.reporting.tables import search_table
from bench.reporting.terminal import print_table
from bench.results.runs import Run
from bench.store.manifest import RunSpec
from bench.store.searches import Search, Trial, add_searches
from bench.tracking.mirror import Mirror
from bench.typesetting.layout import TableLayout
from bench.workflows.setup import PairRows, Setup
from bench.workflows.tuning.grid_file import check_replaceable, without_overrides, write_grid
from bench.workflows.tuning.objective import OBJECTIVES, Objective
from bench.workflows.tuning.space import Space, Values
from bench.workflows.tuning.storage import OptunaStorage, open_storage, propose, rounds

GRID_FILE = "tuned.toml"
SUFFIX = "-tuned"


@dataclass
class _RowSearch:
    """One row on one pair."""

    on_pair: PairRows
    tree: RowTree
    space: Space
    objective: Objective
    selections: Sequence[Selection]
    trials: list[Trial] = field(default_factory=list)

    @cached_property
    def default(self) -> RunSpec:
        return _planned(self.on_pair, self.tree, self.selections).runs[0]

    @property
    def ranges(self) -> dict[str, str]:
        return {name: each.describe() for name, each in self.space.dimensions.items()}

    @property
    def name(self) -> str:
        """Changes with all that decides a trial's value, so that a study holds only comparable trials."""
        key = digest(self.default.model.key, list(self.ranges.items()), self.objective.rule)
        return f"{self.default.pair}/{self.default.row}/{key}"

    def result(self) -> Search:
        return Search(
            key=self.name,
            pair=self.default.pair,
            data=self.on_pair.data.info.key,
            row=self.default.row,
            label=self.default.label,
            code=self.default.code,
            objective=self.objective.metric,
            rule=self.objective.rule,
            ranges=self.ranges,
            trials=list(self.trials),
        )


class Tuner(Setup):
    def __init__(
        self,
        grid: Grid,
        console: Console,
        trials: int,
        objective: str | None,
        floor: float | None,
        fixed_network: bool = False,
        on_grid: bool = False,
        *,
        download: bool,
    ) -> None:
        if trials < 1:
            raise BenchError(f"--trials must be at least 1, not {trials}.")
        if floor is not None and not 0 <= floor <= 1:
            raise BenchError(f"--min-accuracy must be from 0 to 1, such as 0.9, not {floor:g}.")
        objective = objective and choose("objective", objective, OBJECTIVES, "It is auroc or id-only.")
        if grid.sweep:
            raise BenchError("a grid with `sweep` cannot be tuned. Remove that key.")
        check_replaceable(grid.run_folder() / GRID_FILE)
        super().__init__(grid, console, download=download)
        self.budget, self.floor, self.on_grid = trials, floor, on_grid
        self.metric = OBJECTIVES[self._objective_for_data(objective)]
        if floor is not None and self.metric != "auroc":
            raise BenchError("--min-accuracy goes with the objective auroc. NLL needs no floor: leave the option out.")
        check_size((replace(tree, sweep=()) for each in self.pairs for tree in each.trees), trials)
        self.selections = grid.selections_on(each.data.info for each in self.pairs)
        base = without_overrides(self.rows, [each.pair for each in self.pairs])
        self.base = replace(base, selections=self.selections)
        self.searches: list[_RowSearch] = []
        untuned: dict[str, None] = {}
        for on_pair in self.pairs:
            for tree in on_pair.trees:
                space = Space(tree, self.metric == "auroc", fixed_network, on_grid)
                if taken := set(space.rows(tree.row.name + SUFFIX, space.defaults)) & set(self.rows.names):
                    raise BenchError(f"the grid has a row {min(taken)} already. Tune the original grid, or rename it.")
                if space.dimensions:
                    judge = Objective(self.metric, floor or 0.0, lead=self.selections[0])
                    self.searches.append(_RowSearch(on_pair, tree, space, judge, self.selections))
                else:
                    untuned[tree.row.name] = None
        if untuned:
            verb = "has" if len(untuned) == 1 else "have"
            self.say(f"{listed(untuned)} {verb} nothing to tune in this search: the defaults stay.")
        if not self.searches:
            raise BenchError(
                "no row has anything to tune. Declare a parameter with `tunable`, or name other --methods."
            )

    def dry_run(self) -> None:
        """The estimate uses random points, since the real ones depend on results."""
        plans = (self._plans(search, self._points(search, [], self.budget)) for search in self.searches)
        with closing(self.runner.machines):
            self.runner.announce(self._title(), _jobs(chain(*plans)), count="--trials", dry_run=True)

    def run(self) -> list[Search]:
        with self.writing() as mirror, open_storage(self.store, self.say) as storage:
            self.say(f"{self._title()}, judged on validation data.")
            if self.metric == "auroc" and self.floor is None:
                self._take_floors_from_ordinary()
            # A grid's points do not depend on results, so they all run side by side.
            longest = max(len(search.space.grid()) for search in self.searches)
            for numbers in [range(1, longest + 1)] if self.on_grid else rounds(self.budget):
                self._round(numbers, storage, mirror)
            results = [search.result() for search in self.searches]
            add_searches(self.store, results)
            if kept := write_grid(self._tuned_grid(results), self.store.root / GRID_FILE):
                self.say(f"The earlier {GRID_FILE} is kept as {as_typed(kept)}.")
        return results

    def print_summary(self, searches: Sequence[Search]) -> None:
        for info in (on_pair.data.info for on_pair in self.pairs):
            if on_data := [search for search in searches if search.data == info.key]:
                print_table(TableLayout.of(search_table("searches", info.label, on_data)), self.console)
        self.say(f"\nCompare tuned with default rows: bench run --grid {as_typed(self.store.root / GRID_FILE)}")

    def _title(self) -> str:
        budget = "on their grids" if self.on_grid else f"× {counted(self.budget, 'trial')}"
        return f"Tuning {counted(len(self.searches), 'search')} {budget}"

    def _objective_for_data(self, objective: str | None) -> str:
        lacking = [each.pair.name for each in self.pairs if Role.VAL_OOD not in each.data.sets]
        if lacking and objective == "auroc":
            raise BenchError(
                f"the objective auroc needs validation OOD images, and {lacking[0]} has none. Give them "
                "(--val-ood DIR, or the pair's `val_ood`), or use --objective id-only."
            )
        if lacking and not objective:
            self.say(f"{lacking[0]} has no validation OOD images, so the objective is id-only.")
        return objective or ("id-only" if lacking else "auroc")

    def _take_floors_from_ordinary(self) -> None:
        plans = {}
        for each in self.pairs:
            tree = row_tree("ordinary", each.pair, self.rows, each.data, sweep=False)
            plans[each.pair] = _planned(each, tree, self.selections)
        todo = self.runner.announce("Ordinary, for the accuracy floor", _jobs(plans.values()), count="--trials")
        for failure in self.runner.run(todo):
            raise BenchError(f"{failure.job} failed: {failure.cause} Give the floor with --min-accuracy instead.")
        for search in self.searches:
            ordinary = Run(plans[search.on_pair.pair].runs[0], search.on_pair.data.info, self.store)
            search.objective = search.objective.with_floor_of(ordinary)

    def _round(self, numbers: range, storage: OptunaStorage, mirror: Mirror) -> None:
        points = [self._points(each, storage.points(each.name), len(numbers)) for each in self.searches]
        plans = [self._plans(search, each) for search, each in zip(self.searches, points, strict=True)]
        title = "All trials" if self.on_grid else f"Trials {numbers[0]} to {numbers[-1]} of {self.budget}"
        self.runner.run(self.runner.announce(title, _jobs(chain(*plans)), count="--trials"))
        for search, its_points, its_plans in zip(self.searches, points, plans, strict=True):
            for number, (values, planned) in enumerate(zip(its_points, its_plans, strict=True), start=numbers[0]):
                run = Run(planned.runs[0], search.on_pair.data.info, self.store)
                search.trials.append(Trial(number, values, run.spec.model.fit, *search.objective.judge(run)))
            result = search.result()
            storage.record(result.key, search.space, search.trials)
            for trial in search.trials[numbers[0] - 1 :]:
                mirror.add_trial(result, trial)

    def _points(self, search: _RowSearch, stored: Sequence[Values], count: int) -> list[Values]:
        if self.on_grid:
            return search.space.grid()
        points = list(stored[len(search.trials) :][:count])
        while len(points) < count:
            points.append(propose(search.space, search.trials, points))
        return points

    def _plans(self, search: _RowSearch, points: Sequence[Values]) -> list[Plan]:
        plans = []
        for number, values in enumerate(points, start=len(search.trials) + 1):
            name = f"{search.tree.row.name}-trial-{number}"
            rows = Rows(replace(self.base, rows={**self.base.rows, **search.space.rows(name, values)}), self.registry)
            tree = row_tree(name, search.on_pair.pair, rows, search.on_pair.data, sweep=False)
            plans.append(_planned(search.on_pair, tree, self.selections))
        return plans

    def _tuned_grid(self, results: Sequence[Search]) -> Grid:
        """A row's values on its first pair are its `params`, and those on the others are in `per_pair`."""
        rows = dict(self.base.rows)
        per_pair = {pair: dict(settings) for pair, settings in self.base.per_pair.items()}
        for search, result in zip(self.searches, results, strict=True):
            if result.best is None:
                continue
            name = result.row + SUFFIX
            for row, made in search.space.rows(name, result.best.values).items():
                if row in rows:
                    per_pair.setdefault(result.pair, {}).update({f"{row}.{k}": v for k, v in made.params.items()})
                else:
                    label = f"{result.label}, tuned" if row == name else ""
                    rows[row] = replace(made, label=label, tuning=self._origin(result))
        names = dict.fromkeys(tree.row.name for each in self.pairs for tree in each.trees)
        methods = [each for name in names for each in (name, name + SUFFIX) if each == name or each in rows]
        return replace(self.base, methods=methods, rows=rows, per_pair=per_pair)

    def _origin(self, result: Search) -> str:
        aim = "AUROC, with OOD images" if self.metric == "auroc" else "NLL"
        # The first trial may win, and its values have their own history.
        searches = (search for search in self.searches if search.tree.row.name == result.row)
        before = sorted({origin for search in searches for link in search.tree.lineage() for origin in link.row.tuning})
        start = f", starting from {'; '.join(before)}" if before else ""
        return f"{counted(len(result.trials), 'trial')} for validation {aim}{start}"


def _planned(on_pair: PairRows, tree: RowTree, selections: Sequence[Selection]) -> Plan:
    return plan([(on_pair.data.without_tests(), [replace(tree, sweep=())])], seeds=1, selections=selections)


def _jobs(plans: Iterable[Plan]) -> list[Job]:
    jobs: dict[str, Job] = {}
    for job in (job for each in plans for job in each.jobs):
        jobs.setdefault(job.key, job)
    return list(jobs.values())
