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

from bench.core.errors import BenchError
from bench.core.files import whole_file
from bench.jobs.events import TOO_LARGE_ALONE, Event, Fault, JobEnded, Kind, Warned
from bench.jobs.job import Job
from bench.jobs.placement import JOBS_PER_GPU
from bench.jobs.ray import node
from bench.jobs.ray.luggage import Packer
from bench.store.folder import Store

# A running job reports every second. Ray itself can wait for ever on a node whose raylet has died.
SILENCE_SECONDS = 60.0


@dataclass
class _Flight:
    job: Job
    device: str
    gpu_share: float
    stream: Any
    drafts: Path
    heard: float = field(default_factory=time.monotonic)
    begun: bool = False


class RayExecutor:
    def __init__(self, store: Store, files: Mapping[str, Path], job_timeout: float | None) -> None:
        self.store, self._packer = store, Packer(store, files, job_timeout)
        self._flights: dict[str, _Flight] = {}
        self._gpu_share = 1 / JOBS_PER_GPU
        # The scheduler decides what is tried again. A worker is kept, since its fork server has imported torch.
        self._task = ray.remote(num_cpus=1, max_retries=0, max_calls=0)(node.run_job)

    def start(self, job: Job, device: str) -> None:
        share = self._gpu_share * (device != "cpu")
        stream = self._task.options(name=job.title, num_gpus=share).remote(self._packer.pack(job), device)
        self._flights[job.key] = _Flight(job, device, share, stream, self.store.scratch / uuid.uuid4().hex)

    def poll(self, seconds: float) -> list[tuple[Job, Event]]:
        ray.wait([each.stream for each in self._flights.values()], timeout=seconds)
        return [(each.job, event) for each in list(self._flights.values()) for event in self._hear(each)]

    def stop(self) -> None:
        for flight in list(self._flights.values()):
            self._land(flight, cancel=True)

    def _hear(self, flight: _Flight) -> Iterator[Event]:
        try:
            while ray.wait([flight.stream], timeout=0)[0]:
                news = ray.get(next(flight.stream), timeout=SILENCE_SECONDS)
                flight.heard, flight.begun = time.monotonic(), True
                if isinstance(news, JobEnded):
                    yield self._end(flight, news.fault)
                    return
                yield from self._take(flight, news)
        except (RayError, StopIteration) as error:
            cause = f"{type(error.cause).__name__}: {error.cause}" if isinstance(error, RayTaskError) else ""
            yield self._lose(flight, cause.partition("\n")[0][:200] or "its node or its Ray worker was lost")
        else:
            if time.monotonic() - flight.heard > SILENCE_SECONDS:
                yield from self._after_silence(flight)

    def _take(self, flight: _Flight, news: node.News) -> Iterator[Event]:
        if isinstance(news, node.Logged):
            _append(self.store.log_path(flight.job.key, flight.job.title), news.content)
        elif isinstance(news, node.Piece):
            _append(Store(flight.drafts).path(f"{news.address}/{news.name}"), news.content)
        elif isinstance(news, node.Saved):
            with whole_file(self.store.path(self.store.checkpoint_address(news.address)), self.store.scratch) as draft:
                draft.write_bytes(news.content)
        elif news is not None:
            yield news

    def _end(self, flight: _Flight, fault: Fault | None) -> Event:
        job, arrived = flight.job, Store(flight.drafts)
        for address in (each for each in job.outputs if fault is None and not self.store.has(each)):
            if not arrived.is_whole(address):
                return self._lose(flight, "its result arrived damaged")
            self.store.path(address).parent.mkdir(parents=True, exist_ok=True)
            arrived.path(address).rename(self.store.path(address))
            self.store.path(self.store.checkpoint_address(address)).unlink(missing_ok=True)
        self._land(flight, cancel=False)
        if fault is None or fault.kind is not Kind.DEVICE_MEMORY:
            return JobEnded(fault)
        if not 0 < flight.gpu_share < 1:
            return JobEnded(Fault(fault.cause + TOO_LARGE_ALONE))
        # Ray chooses the card, so fewer jobs at once means a larger share for each.
        self._gpu_share = max(self._gpu_share, 2 * flight.gpu_share)
        self.start(job, flight.device)
        return Warned(f"{fault.cause}. Trying again with {self._gpu_share:g} of a GPU for each job.")

    def _after_silence(self, flight: _Flight) -> Iterator[Event]:
        def enough(resources: Mapping[str, float]) -> bool:
            return resources.get("CPU", 0) >= 1 and resources.get("GPU", 0) >= flight.gpu_share

        if not enough(ray.cluster_resources()):
            raise BenchError("the Ray cluster has lost every node that could run a job. Add one, and run again.")
        if flight.begun or enough(ray.available_resources()):
            yield self._lose(flight, f"its node has been silent for {SILENCE_SECONDS:.0f} s")
        else:
            flight.heard = time.monotonic()

    def _lose(self, flight: _Flight, cause: str) -> Event:
        self._land(flight, cancel=True)
        return JobEnded(Fault(cause, Kind.LOST))

    def _land(self, flight: _Flight, *, cancel: bool) -> None:
        del self._flights[flight.job.key]
        shutil.rmtree(flight.drafts, ignore_errors=True)
        if cancel:
            ray.cancel(flight.stream, force=True)


def _append(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)
