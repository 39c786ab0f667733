"""Hands jobs to Ray, and writes what comes back into the command's run folder."""

import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from bench.common.errors import BenchError
from bench.common.files import atomic_file
from bench.execution.events import TOO_LARGE_ALONE, Event, Fault, FaultKind, JobEnded, Warned
from bench.execution.machines import JOBS_PER_GPU
from bench.execution.ray import node
from bench.execution.ray.files import JobUploader
from bench.planning.job import Job
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store

# A running job reports every second. Ray itself can wait for ever on a node whose raylet has died.
SILENCE_SECONDS = 60.0


@dataclass
class _RemoteJob:
    job: Job
    device: str
    gpu_share: float
    stream: Any
    drafts: Path
    last_message: float = field(default_factory=time.monotonic)
    begun: bool = False


class RayExecutor:
    def __init__(self, store: Store, files: PluginFiles, job_timeout: float | None) -> None:
        self.store, self._uploader = store, JobUploader(store, files, job_timeout)
        self._running: dict[str, _RemoteJob] = {}
        self._gpu_share = 1 / JOBS_PER_GPU
        # The scheduler decides what is tried again. A worker is kept, since its fork server has imported torch.
        self._task = ray.remote(num_cpus=1, max_retries=0, max_calls=0)(node.run_job)

    def start(self, job: Job, device: str) -> None:
        share = 0.0 if device == "cpu" else self._gpu_share
        stream = self._task.options(name=job.title, num_gpus=share).remote(self._uploader.upload(job), device)
        self._running[job.key] = _RemoteJob(job, device, share, stream, self.store.scratch / uuid.uuid4().hex)

    def poll(self, seconds: float) -> list[tuple[Job, Event]]:
        ray.wait([each.stream for each in self._running.values()], timeout=seconds)
        return [(each.job, event) for each in list(self._running.values()) for event in self._receive(each)]

    def stop(self) -> None:
        for remote in list(self._running.values()):
            self._forget(remote, cancel=True)

    def _receive(self, remote: _RemoteJob) -> Iterator[Event]:
        try:
            while ray.wait([remote.stream], timeout=0)[0]:
                message = ray.get(next(remote.stream), timeout=SILENCE_SECONDS)
                remote.last_message, remote.begun = time.monotonic(), True
                if isinstance(message, JobEnded):
                    yield self._end(remote, message.fault)
                    return
                yield from self._take(remote, message)
        except (RayError, StopIteration) as error:
            cause = f"{type(error.cause).__name__}: {error.cause}" if isinstance(error, RayTaskError) else ""
            yield self._lose(remote, cause.partition("\n")[0][:200] or "its node or its Ray worker was lost")
        else:
            if time.monotonic() - remote.last_message > SILENCE_SECONDS:
                yield from self._after_silence(remote)

    def _take(self, remote: _RemoteJob, message: node.Message) -> Iterator[Event]:
        if isinstance(message, node.LogChunk):
            _append(self.store.log_path(remote.job.key, remote.job.title), message.content)
        elif isinstance(message, node.ResultChunk):
            _append(Store(remote.drafts).path(message.place), message.content)
        elif isinstance(message, node.SavedCheckpoint):
            path = self.store.path(self.store.checkpoint_address(message.address))
            with atomic_file(path, self.store.scratch) as draft:
                draft.write_bytes(message.content)
        elif message is not None:
            yield message

    def _end(self, remote: _RemoteJob, fault: Fault | None) -> Event:
        job, arrived = remote.job, Store(remote.drafts)
        for address in (each for each in job.outputs if fault is None and not self.store.has(each)):
            if not arrived.is_intact(address):
                return self._lose(remote, "its result arrived damaged")
            self.store.path(address).parent.mkdir(parents=True, exist_ok=True)
            arrived.path(address).rename(self.store.path(address))
            self.store.path(self.store.checkpoint_address(address)).unlink(missing_ok=True)
        self._forget(remote, cancel=False)
        if fault is None or fault.kind is not FaultKind.DEVICE_MEMORY:
            return JobEnded(fault)
        if not 0 < remote.gpu_share < 1:
            return JobEnded(Fault(fault.cause + TOO_LARGE_ALONE))
        # Ray chooses the card, so fewer jobs at once means a larger share for each.
        self._gpu_share = max(self._gpu_share, 2 * remote.gpu_share)
        self.start(job, remote.device)
        return Warned(f"{fault.cause}. Trying again with {self._gpu_share:g} of a GPU for each job.")

    def _after_silence(self, remote: _RemoteJob) -> Iterator[Event]:
        def enough(resources: Mapping[str, float]) -> bool:
            return resources.get("CPU", 0) >= 1 and resources.get("GPU", 0) >= remote.gpu_share

        if not enough(ray.cluster_resources()):
            raise BenchError("the Ray cluster has lost every node that could run a job. Add one, and run again.")
        if remote.begun or enough(ray.available_resources()):
            yield self._lose(remote, f"its node has been silent for {SILENCE_SECONDS:.0f} s")
        else:
            remote.last_message = time.monotonic()

    def _lose(self, remote: _RemoteJob, cause: str) -> Event:
        self._forget(remote, cancel=True)
        return JobEnded(Fault(cause, FaultKind.LOST))

    def _forget(self, remote: _RemoteJob, *, cancel: bool) -> None:
        del self._running[remote.job.key]
        shutil.rmtree(remote.drafts, ignore_errors=True)
        if cancel:
            ray.cancel(remote.stream, force=True)


def _append(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)
