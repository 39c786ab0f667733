"""One `run`, from the checked grid to the report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from rich.console import Console

from bench.common.words import counted, listed, some
from bench.config.grid import Grid
from bench.core.roles import Role
from bench.data.pairs import PairData
from bench.planning.job import Job
from bench.planning.plan import plan
from bench.planning.shards import shard_jobs
from bench.reporting.build import write_report
from bench.reporting.sections import reports_in
from bench.results.measures import metrics_in
from bench.results.results import Results
from bench.store.folder import Failure
from bench.store.manifest import Manifest, places_of
from bench.workflows.listings import write_previews, write_samples
from bench.workflows.setup import PairRows, Setup
from bench.workflows.timings import time_once


@dataclass(frozen=True)
class Outcome:
    results: Results
    failures: Sequence[Failure]
    unavailable: Sequence[Failure]
    """Those of the failures that cost a whole pair."""


class GridRun(Setup):
    def __init__(self, grid: Grid, console: Console, *, download: bool = True) -> None:
        super().__init__(grid, console, download=download)
        selections = grid.selections_on(each.data.info for each in self.pairs)
        pairs = [(self._data_of(each), each.trees) for each in self.pairs]
        self.plan = plan(pairs, grid.seeds, grid.first_seed, selections)
        for each in self.pairs if grid.selections_given and selections[0].sees_ood else ():
            if Role.VAL_OOD not in each.data.sets:
                fix = " Give one with --val-ood." if each.data.info.is_own else ""
                self.say(
                    f"warning: the selection paper is left out, since {each.pair.name} has no OOD set for it.{fix}"
                )

    def _data_of(self, on_pair: PairRows) -> PairData:
        """A second fit only serves a choice among rows, and a given model cannot forget a class."""
        earlier = (run for run in self.manifest.runs if run.data == on_pair.data.info.key)
        chooses = len(on_pair.trees) > 1 or any(run.row != on_pair.trees[0].row.name for run in earlier)
        if on_pair.own and chooses and not any(tree.has_given_network for tree in on_pair.trees):
            return on_pair.own.with_second_fit(on_pair.data)
        return on_pair.data

    def dry_run(self) -> None:
        with closing(self.runner.machines):
            self._announce(dry_run=True)
        if absent := list(dict.fromkeys(name for names in self.downloads.values() for name in names)):
            self.say(f"Would download {listed(absent)}, which {self.folder.path} lacks.")

    def run(self) -> Outcome:
        store, metrics = self.store, metrics_in(self.registry)
        with self.writing() as mirror:
            self.record()
            todo = self._announce(dry_run=False)
            mirror.follow(Results(store.root, metrics=metrics).runs, {job.key for job in todo})
            failures = self.runner.run(todo, lambda job: mirror.job_done(job.key))
            if self._needs_timing():
                # Timing must have the machine to itself.
                mirror.wait()
                failures += time_once(self.runner, {run.variant for run in self.plan.runs})
            results = Results(store.root, view=self.view, metrics=metrics)
            for each in self.pairs:
                write_previews(results, each.data, each.own, store)
            mirror.add_report(write_report(results, self.registry, self.console, named=self.grid.sections_given))
        return Outcome(results, [*self.unavailable, *failures], self.unavailable)

    def _needs_timing(self) -> bool:
        """On the user's own data the command itself recommends a row, which takes the rows' costs."""
        known = reports_in(self.registry)
        shown = (known[name] for name in self.view.sections or known)
        return any(each.own for each in self.pairs) or any(
            not found.shipped or found.plugin.reads_timing for found in shown
        )

    def record(self) -> None:
        """Notes in the locked folder what is asked for, and on which data."""
        store = self.store
        places = places_of(filter(None, [*self.grid.weights, self.rows.architecture.folder]), store)
        # A shard lists the whole grid too, so a merge that lacks one shows its runs as missing.
        Manifest.read(store).with_runs(self.plan.runs, self.plan.data, places).save(store)
        for each in self.pairs:
            write_samples(each.data, each.own, store)

    def _rows_computed_anew(self) -> list[str]:
        finished = (run for run in self.manifest.runs if not run.outdated and self.store.has(run.model.fit))
        stored = {(run.pair, run.row, run.seed): run.code for run in finished}
        again = (run for run in self.plan.runs if stored.get((run.pair, run.row, run.seed), run.code) != run.code)
        return list(dict.fromkeys(run.row for run in again if not self.store.has(run.model.fit)))

    def _announce(self, *, dry_run: bool) -> list[Job]:
        variants = {run.variant: run.pair for run in self.plan.runs if not run.sweep_of}
        grid, rows = self.grid, max(Counter(variants.values()).values(), default=0)
        size = f"{counted(rows, 'row')} × {counted(len(self.pairs), 'pair')} × {counted(grid.seeds, 'seed')}"
        jobs = shard_jobs(self.plan, *grid.shard) if grid.shard else self.plan.jobs
        part = ", shard {} of {}".format(*grid.shard) if grid.shard else ""
        if rows_again := self._rows_computed_anew():
            self.say(f"Computing anew what was stored by other code: {some(rows_again, 10)}. No result is deleted.")
        cheaper = {"quick": "demo", "cpu": "quick", "full": "quick"}.get(grid.name, "")
        return self.runner.announce(f"Grid {grid.name}, {size}{part}", jobs, cheaper, dry_run=dry_run)
