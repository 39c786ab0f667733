"""One `run`, from the checked grid to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from bench.core.errors import listed
from bench.core.registry import Registry
from bench.core.words import counted, duration
from bench.data.folder import DataFolder
from bench.data.pairs import downloads_for, load_pair, sketch_pair
from bench.jobs import estimate, placement
from bench.jobs.executor import LocalExecutor
from bench.jobs.grid import Grid
from bench.jobs.job import Job
from bench.jobs.plan import plan
from bench.jobs.progress import Progress
from bench.jobs.rows import Rows
from bench.jobs.scheduler import missing, run_jobs
from bench.jobs.timings import time_once
from bench.jobs.trees import grow
from bench.reporting.build import write_report
from bench.reporting.terminal import say, warn_of_broken
from bench.store.folder import Failure, Store
from bench.store.manifest import Manifest
from bench.store.mirror import Mirror
from bench.store.results import Results
from bench.store.tracking import Tracking

# Below this rough estimate, measuring steps would cost more than knowing the time is worth.
_WORTH_MEASURING = 20 * 60
_HOURS = 2 * 3600


@dataclass(frozen=True)
class Outcome:
    results: Results
    failures: Sequence[Failure]


class Session:
    """Making a session checks everything and prepares the data. Only `run` writes to the run folder."""

    def __init__(self, grid: Grid, console: Console, *, download: bool = True) -> None:
        self.grid, self.console = grid, console
        self.store = Store((grid.out or Path("runs", grid.name)).absolute())
        self.registry = Registry(grid.plugins)
        rows = Rows(grid, self.registry)
        pairs = list(dict.fromkeys(map(rows.pair, grid.pairs)))
        trees = {pair: [grow(name, pair, rows) for name in rows.asked()] for pair in pairs}
        self.slots = placement.find_slots(grid.devices, grid.workers)
        self.tracking = Tracking.choose(grid.tracking, self.store.root)
        Manifest.read(self.store, may_be_new=True)
        self.registry.load_all()
        warn_of_broken(self.registry, console)
        folder = DataFolder.at(grid.data, self.say)
        self.downloads = {pair: downloads_for(pair, folder) for pair in pairs}
        self.data = [load_pair(p, folder) if download or not self.downloads[p] else sketch_pair(p) for p in pairs]
        self.plan = plan(list(zip(self.data, trees.values(), strict=True)), grid.seeds)

    def say(self, text: str) -> None:
        say(self.console, text)

    def dry_run(self) -> None:
        todo = missing(self.plan.jobs, self.store)
        keys = {job.key for job in todo}
        if absent := list(dict.fromkeys(name for names in self.downloads.values() for name in names)):
            self.say(f"Would download {listed(absent)}.")
        for job in self.plan.jobs:
            self.say(f"{'would run' if job.key in keys else 'cached':9}  {job.title}")
        self.say(self._headline(todo))
        if todo:
            self._measure_and_announce(todo)

    def run(self) -> Outcome:
        store = self.store
        with store.held(), Mirror(store, self.tracking, self.say) as mirror:
            manifest = Manifest.read(store, may_be_new=True).asking(self.plan.runs, [each.info for each in self.data])
            manifest.save(store)
            todo = missing(self.plan.jobs, store)
            self.say(self._headline(todo))
            seconds = estimate.expected_seconds(todo, {})
            if estimate.wall_seconds(todo, seconds, len(self.slots)) > _WORTH_MEASURING:
                seconds = self._measure_and_announce(todo)
            mirror.follow(Results(store.root).runs, {job.key for job in todo})
            with Progress(self.console, seconds) as progress:
                executor = LocalExecutor(store, self.registry.method_files)
                failures = run_jobs(todo, store, self.slots, executor, progress, lambda job: mirror.job_done(job.key))
            # Timing must have the machine to itself.
            mirror.wait()
            variants = {run.variant for run in self.plan.runs}
            failures += time_once(store, variants, self.slots[0], self.registry, self.console)
            results = Results(store.root)
            mirror.add_report(write_report(results, self.registry, self.console))
        return Outcome(results, failures)

    def _headline(self, todo: Sequence[Job]) -> str:
        jobs, rows = len(self.plan.jobs), len({run.row for run in self.plan.runs})
        size = f"{counted(rows, 'row')} × {counted(len(self.data), 'pair')} × {counted(self.grid.seeds, 'seed')}"
        work = f"{len(todo):,} to run with {placement.describe(self.slots)}" if todo else "nothing to train"
        return f"Grid {self.grid.name}, {size}: {jobs - len(todo):,} of {counted(jobs, 'job')} cached, {work}."

    def _measure_and_announce(self, todo: Sequence[Job]) -> dict[str, float]:
        self.say("Timing a few steps of each network …")
        seconds = estimate.expected_seconds(todo, estimate.measure_rates(todo, self.slots, self.registry.method_files))
        wall = estimate.wall_seconds(todo, seconds, len(self.slots))
        self.say(f"Estimated time: about {duration(wall)}.")
        if wall > _HOURS:
            cheaper = "`--grid demo`" if self.grid.name == "quick" else "`--grid quick`"
            self.say(
                f"This will take hours. {cheaper} is far cheaper, and so are fewer --seeds or --epochs. "
                "You can stop at any time: the same command keeps what has finished, and goes on."
            )
        return seconds
