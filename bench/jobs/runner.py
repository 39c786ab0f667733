"""Runs what a plan lacks, and says beforehand how much that is."""

from collections.abc import Callable, Sequence

from rich.console import Console

from bench.core.registry import Registry
from bench.core.words import counted, duration
from bench.jobs import estimate
from bench.jobs.job import Job
from bench.jobs.machines import Machines
from bench.jobs.progress import Progress
from bench.jobs.scheduler import Scheduler, missing
from bench.reporting.terminal import say
from bench.store.folder import Failure, Store

# Below this rough estimate, measuring steps would cost more than knowing the time is worth.
_WORTH_MEASURING = 20 * 60
_HOURS = 2 * 3600


class Runner:
    def __init__(self, store: Store, machines: Machines, registry: Registry, console: Console) -> None:
        self.store, self.machines, self.files, self.console = store, machines, registry.method_files, console
        self._rates: estimate.Rates = {}

    def announce(
        self, title: str, jobs: Sequence[Job], cheaper: str = "", *, count: str = "--seeds", dry_run: bool = False
    ) -> list[Job]:
        """Returns the jobs that are missing. Where they take hours, it suggests the grid `cheaper`, and lowering the
        option `count`."""
        todo = missing(jobs, self.store)
        keys = {job.key for job in todo}
        for job in jobs if dry_run else ():
            say(self.console, f"{'would run' if job.key in keys else 'cached':9}  {job.title}")
        work = f"{len(todo):,} to run with {self.machines.describe()}" if todo else "nothing to train"
        say(self.console, f"{title}: {len(jobs) - len(todo):,} of {counted(len(jobs), 'job')} cached, {work}.")
        if todo and (dry_run or self._wall_seconds(todo) > _WORTH_MEASURING):
            say(self.console, "Timing a few steps of each network …")
            self._rates = estimate.measure_rates(todo, self.machines, self.files)
            say(self.console, f"Estimated time: about {duration(wall := self._wall_seconds(todo))}.")
            if wall > _HOURS:
                advice = f"`--grid {cheaper}` is far cheaper, and so are" if cheaper else "It is cheaper with"
                say(
                    self.console,
                    f"This will take hours. {advice} fewer {count} or --epochs. You can stop at any time: the same "
                    "command goes on from there.",
                )
        return todo

    def run(
        self,
        jobs: Sequence[Job],
        on_done: Callable[[Job], None] = lambda _: None,
        noun: str = "jobs",
        *,
        alone: bool = False,
    ) -> list[Failure]:
        slots, executor = self.machines.slots[: 1 if alone else None], self.machines.executor(self.store, self.files)
        with Progress(self.console, estimate.expected_seconds(jobs, self._rates), noun) as progress:
            return Scheduler(self.store, slots, executor, progress).run(jobs, on_done)

    def _wall_seconds(self, jobs: Sequence[Job]) -> float:
        return estimate.wall_seconds(jobs, estimate.expected_seconds(jobs, self._rates), len(self.machines.slots))
