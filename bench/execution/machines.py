"""Where jobs run: on this machine, or on a cluster."""

import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.common.errors import BenchError
from bench.config.grid import Grid
from bench.execution import placement
from bench.execution.events import Executor, Fault, JobEnded
from bench.execution.executor import LocalExecutor
from bench.planning.job import Job
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store
from bench.tasks.probes import TryDevice

_TRIAL_SECONDS = 120


class Machines(Protocol):
    @property
    def slots(self) -> Sequence[str]:
        """The device of each job that may run at once."""

    def describe(self) -> str: ...

    def executor(self, store: Store, files: PluginFiles) -> Executor: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class ThisMachine:
    slots: Sequence[str]
    job_timeout: float | None = None

    def describe(self) -> str:
        return placement.describe(self.slots)

    def executor(self, store: Store, files: PluginFiles) -> Executor:
        return LocalExecutor(store, files, self.job_timeout)

    def close(self) -> None:
        pass


def usable_slots(devices: str, workers: int | None, say: Callable[[str], None]) -> list[str]:
    """A GPU can be listed and yet fail, so each is tried first. That happens in a worker, which it may well crash."""
    slots = placement.find_slots(devices, workers)
    gpus = [each for each in dict.fromkeys(slots) if each.startswith("cuda")]
    if not (faults := _faults_of(gpus) if gpus else {}):
        return slots
    causes = "; ".join(f"{gpu} cannot be used ({cause})" for gpu, cause in faults.items())
    if devices.strip().lower() != "auto":
        raise BenchError(
            f"{causes}. Update the driver, install a PyTorch that supports the card, or use --devices cpu."
        )
    left = ",".join(each for each in gpus if each not in faults) or "cpu"
    say(f"warning: {causes}. The jobs run on {left}.")
    return placement.find_slots(left, workers)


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


def machines_for(grid: Grid, say: Callable[[str], None]) -> Machines:
    if not grid.ray:
        return ThisMachine(usable_slots(grid.devices, grid.workers, say), grid.job_timeout)
    if importlib.util.find_spec("ray") is None:
        raise BenchError("--ray needs Ray. Install the extra: pip install -e '.[ray]' in bench's folder.")
    from bench.execution.ray.cluster import Cluster

    return Cluster(grid.ray, grid.devices, grid.workers, grid.job_timeout)
