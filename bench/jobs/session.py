"""One `run`, from the checked grid to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from bench.core.errors import listed
from bench.core.registry import Registry
from bench.core.words import counted
from bench.data.folder import DataFolder
from bench.data.pairs import downloads_for, load_pair, sketch_pair
from bench.jobs.grid import Grid
from bench.jobs.job import Job
from bench.jobs.placement import find_slots
from bench.jobs.plan import plan
from bench.jobs.rows import Rows
from bench.jobs.runner import Runner
from bench.jobs.timings import time_once
from bench.jobs.trees import grow
from bench.reporting.build import chosen_sections, write_report
from bench.reporting.terminal import say, warn_of_broken
from bench.store.folder import Failure, Store
from bench.store.manifest import Manifest
from bench.store.mirror import Mirror
from bench.store.results import Results
from bench.store.tracking import Tracking
from bench.store.view import View


@dataclass(frozen=True)
class Outcome:
    results: Results
    failures: Sequence[Failure]


class Session:
    """Making a session checks everything and prepares the data. Only `run` writes to the run folder."""

    def __init__(self, grid: Grid, console: Console, *, download: bool = True) -> None:
        self.grid, self.console = grid, console
        self.store = Store((grid.out or Path("runs", grid.name)).resolve())
        self.registry = Registry(grid.plugins)
        rows = Rows(grid, self.registry)
        pairs = list(dict.fromkeys(map(rows.pair, grid.pairs)))
        trees = {pair: [grow(name, pair, rows) for name in rows.asked()] for pair in pairs}
        self.runner = Runner(self.store, find_slots(grid.devices, grid.workers), self.registry, console)
        self.tracking = Tracking.choose(grid.tracking, self.store.root)
        Manifest.read(self.store, may_be_new=True)
        self.registry.load_all()
        self.view = View(sections=chosen_sections(grid.sections, self.registry))
        warn_of_broken(self.registry, console)
        self.folder = folder = DataFolder.at(grid.data, self.say)
        self.downloads = {pair: downloads_for(pair, folder) for pair in pairs}
        self.data = [load_pair(p, folder) if download or not self.downloads[p] else sketch_pair(p) for p in pairs]
        self.plan = plan(list(zip(self.data, trees.values(), strict=True)), grid.seeds)

    def say(self, text: str) -> None:
        say(self.console, text)

    def dry_run(self) -> None:
        self._announce(dry_run=True)
        if absent := list(dict.fromkeys(name for names in self.downloads.values() for name in names)):
            self.say(f"Would download {listed(absent)}, which {self.folder.path} lacks.")

    def run(self) -> Outcome:
        store = self.store
        with store.held(), Mirror(store, self.tracking, self.say) as mirror:
            Manifest.read(store, may_be_new=True).asking(self.plan.runs, [each.info for each in self.data]).save(store)
            todo = self._announce(dry_run=False)
            mirror.follow(Results(store.root).runs, {job.key for job in todo})
            failures = self.runner.run(todo, lambda job: mirror.job_done(job.key))
            # Timing must have the machine to itself.
            mirror.wait()
            variants = {run.variant for run in self.plan.runs}
            failures += time_once(store, variants, self.runner.slots[0], self.registry, self.console)
            results = Results(store.root, view=self.view)
            mirror.add_report(write_report(results, self.registry, self.console))
        return Outcome(results, failures)

    def _announce(self, *, dry_run: bool) -> list[Job]:
        grid, rows = self.grid, len({run.row for run in self.plan.runs})
        size = f"{counted(rows, 'row')} × {counted(len(self.data), 'pair')} × {counted(grid.seeds, 'seed')}"
        cheaper = {"quick": "demo", "demo": ""}.get(grid.name, "quick")
        return self.runner.announce(f"Grid {grid.name}, {size}", self.plan.jobs, cheaper, dry_run=dry_run)
