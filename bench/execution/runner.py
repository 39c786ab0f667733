"""Runs what a plan lacks, and says beforehand how much that is."""

import pickle
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from bench.common.console import say
from bench.common.words import counted, duration
from bench.execution import fork_server
from bench.execution.machines import Machines
from bench.execution.progress import Progress
from bench.execution.scheduler import Scheduler, missing
from bench.planning.estimate import Forecast, Rates, expected_seconds, wall_seconds
from bench.planning.job import Job
from bench.planning.parts import in_parts
from bench.planning.stacks import stacked
from bench.plugins.loading import PluginFiles
from bench.plugins.registry import Registry
from bench.store.folder import Failure, Store
from bench.tasks.work import Probe

# Below this rough estimate, measuring steps would cost more than knowing the time is worth.
_WORTH_MEASURING = 20 * 60
# The rough rate of a deep network can be wrong twentyfold.
_WORTH_IF_DEEP = 30
_HOURS = 2 * 3600


class Runner:
    def __init__(self, store: Store, machines: Machines, registry: Registry, console: Console, stack: int = 1) -> None:
        self.store, self.machines, self.files, self.console = store, machines, registry.files, console
        self.stack = stack
        self._rates: Rates = {}
        if not machines.in_process:
            # A class that cannot reach a worker is refused before any job starts.
            pickle.dumps(self.files)

    def announce(
        self, title: str, jobs: Sequence[Job], cheaper: str = "", *, count: str = "--seeds", dry_run: bool = False
    ) -> list[Job]:
        """Returns the jobs to run. If they take hours, it suggests the grid `cheaper`, and lowering `count`."""
        todo = missing(jobs, self.store)
        keys = {job.key for job in todo}
        for job in jobs if dry_run else ():
            say(self.console, f"{'would run' if job.key in keys else 'cached':9}  {job.title}")
        work = f"{len(todo):,} to run with {self.machines.describe()}" if todo else "nothing to train"
        say(self.console, f"{title}: {len(jobs) - len(todo):,} of {counted(len(jobs), 'job')} cached, {work}.")
        todo = in_parts(stacked(todo, self.stack), self.machines.slots, self.store)
        fork_server.finish_imports(trains=any(job.epochs for job in todo))
        is_deep = any(work.is_deep and work.images for job in todo for work in job.work)
        if todo and (dry_run or self._wall_seconds(todo) > (_WORTH_IF_DEEP if is_deep else _WORTH_MEASURING)):
            say(self.console, "Timing a few steps of each network …")
            self._rates = measure_rates(todo, self.machines, self.files)
            say(self.console, f"Estimated time: about {duration(wall := self._wall_seconds(todo))}.")
            if wall > _HOURS:
                advice = f"`--grid {cheaper}` is far cheaper, and so are" if cheaper else "It is cheaper with"
                say(
                    self.console,
                    f"This will take hours. {advice} fewer {count} or --epochs. You can stop at any time: the same "
                    "command resumes from there.",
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
        # Bars would draw over a debugger's prompt.
        has_bars = self.console.is_interactive and not self.machines.in_process
        progress = Progress(
            self.console, Forecast(jobs, expected_seconds(jobs, self._rates), len(slots)), noun, has_bars
        )
        with progress.shown:
            return Scheduler(self.store, slots, executor, progress).run(jobs, on_done)

    def _wall_seconds(self, jobs: Sequence[Job]) -> float:
        return wall_seconds(jobs, expected_seconds(jobs, self._rates), len(self.machines.slots))


def measure_rates(jobs: Sequence[Job], machines: Machines, files: PluginFiles) -> Rates:
    """Probes run in real workers, side by side as the jobs will. One that fails leaves its rough rate."""
    kinds = {work.kind: work for job in jobs for work in job.work if work.images}
    probes = [Job("probe", Probe(f"probes/{key}", work), [f"probes/{key}"]) for key, work in kinds.items()]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        store = Store(Path(folder))
        progress = Progress(Console(quiet=True), Forecast(probes, expected_seconds(probes, {}), 1))
        Scheduler(store, machines.slots, machines.executor(store, files), progress).run(probes)
        measured = {key: store.record(f"probes/{key}")["rates"] for key in kinds if store.has(f"probes/{key}")}
    return {(key, activity): rate for key, rates in measured.items() for activity, rate in rates.items()}
