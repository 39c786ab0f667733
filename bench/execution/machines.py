"""Where jobs run, and how many at once."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.config.grid import Grid
from bench.execution.events import Executor, Fault, JobEnded
from bench.execution.executor import LocalExecutor
from bench.execution.in_process import InProcessExecutor
from bench.planning.job import Job
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store
from bench.tasks.context import Context
from bench.training.devices import devices_named, exercise

# A small network leaves a card idle between its kernels, so several share one.
JOBS_PER_GPU = 4
_TRIAL_SECONDS = 120


@dataclass
class Machines:
    """This machine alone, unless a subclass runs the jobs elsewhere."""

    slots: Sequence[str]
    """The device of each job that may run at once."""
    job_timeout: float | None = None
    in_process: bool = False

    def describe(self) -> str:
        workers = "this process" if self.in_process else counted(len(self.slots), "worker")
        return f"{workers} on {', '.join(dict.fromkeys(self.slots))}"

    def executor(self, store: Store, files: PluginFiles) -> Executor:
        return InProcessExecutor(store, files) if self.in_process else LocalExecutor(store, files, self.job_timeout)

    def close(self) -> None:
        pass


def machines_for(grid: Grid, say: Callable[[str], None]) -> Machines:
    if grid.workers == 0:
        if grid.ray or grid.job_timeout:
            other = "--ray" if grid.ray else "--job-timeout"
            raise BenchError(f"--workers 0 runs the jobs in this process, so it cannot go with {other}. Give one.")
        return Machines(devices_named(grid.devices)[:1], in_process=True)
    if grid.ray:
        from bench.execution.ray import join_cluster

        return join_cluster(grid)
    return Machines(usable_slots(grid.devices, grid.workers, say), grid.job_timeout)


def slots_on(devices: Sequence[str], cores: int, workers: int | None) -> list[str]:
    """Every job keeps a core busy, also on a GPU."""
    if workers is None:
        workers = cores if devices[0] == "cpu" else max(len(devices), min(cores, JOBS_PER_GPU * len(devices)))
    return [devices[index % len(devices)] for index in range(workers)]


def usable_slots(devices: str, workers: int | None, say: Callable[[str], None]) -> list[str]:
    """A GPU can be listed and yet fail, so each is tried first. That happens in a worker, which it may well crash."""
    # joblib's count respects a container's CPU quota, which os.cpu_count does not.
    cores = joblib.cpu_count()
    slots = slots_on(devices_named(devices), cores, workers)
    gpus = [each for each in dict.fromkeys(slots) if each.startswith("cuda")]
    if not (faults := _faults_of(gpus) if gpus else {}):
        return slots
    causes = "; ".join(f"{gpu} cannot be used ({cause})" for gpu, cause in faults.items())
    if devices.strip().lower() != "auto":
        raise BenchError(
            f"{causes}. Update the driver, install a PyTorch that supports the card, or use --devices cpu."
        )
    left = [each for each in gpus if each not in faults] or ["cpu"]
    say(f"warning: {causes}. The jobs run on {','.join(left)}.")
    return slots_on(left, cores, workers)


@dataclass(frozen=True)
class TryDevice:
    address: str

    def run(self, context: Context) -> None:
        with context.writing(self.address):
            exercise(context.device)


def _faults_of(devices: Sequence[str]) -> dict[str, str]:
    faults: dict[str, Fault | None] = {}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        executor = LocalExecutor(Store(Path(folder)), {}, _TRIAL_SECONDS)
        try:
            for number, device in enumerate(devices):
                executor.start(Job(device, TryDevice(f"probes/{number}"), [f"probes/{number}"]), device)
            while len(faults) < len(devices):
                faults |= {job.title: end.fault for job, end in executor.poll(1.0) if isinstance(end, JobEnded)}
        finally:
            executor.stop()
    return {device: fault.cause for device in devices if (fault := faults[device])}
