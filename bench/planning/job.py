"""A job, which is a task for one process with what it needs and makes, and the order in which jobs become ready."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.common.hashing import digest
from bench.store.folder import Address
from bench.tasks.context import Task
from bench.tasks.work import Work


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    task: Task
    outputs: Sequence[Address]
    needs: Sequence["Job"] = ()
    work: Sequence[Work] = ()
    epochs: int = 0
    other_seconds: float = 0.0
    """A guess at the time of what is not in `work`."""
    auxiliary: bool = False
    """It only makes other jobs faster, so it runs only if one of those does."""
    covers: Sequence["Job"] = ()
    """Other jobs whose results it makes. They wait for it, and run only if it fails."""
    part_of: str = ""
    """The key of the job that joins its result with others. It is then removed."""

    @cached_property
    def key(self) -> str:
        return digest(sorted(self.outputs))


class JobQueue:
    """Hands out the earliest job whose needs are met. A need that is not in `jobs` counts as met."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._position = {job.key: index for index, job in enumerate(jobs)}
        self._unmet = {job.key: {need.key for need in job.needs} & self._position.keys() for job in jobs}
        self._dependants: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            for key in self._unmet[job.key]:
                self._dependants[key].append(job)
        self._ready = [index for index, job in enumerate(jobs) if not self._unmet[job.key]]

    def ready(self) -> Iterator[Job]:
        """Each job that is drawn from this iterator leaves the queue."""
        while self._ready:
            yield self._jobs[heapq.heappop(self._ready)]

    def again(self, job: Job) -> None:
        heapq.heappush(self._ready, self._position[job.key])

    def release(self, job: Job) -> None:
        """Lets those that waited for it run. If the job itself still waits, it is never handed out."""
        self._unmet.pop(job.key, None)
        for dependant in self._dependants.pop(job.key, []):
            if dependant.key in self._unmet:
                self._unmet[dependant.key].remove(job.key)
                if not self._unmet[dependant.key]:
                    heapq.heappush(self._ready, self._position[dependant.key])

    def fail(self, job: Job) -> list[Job]:
        """The jobs that now cannot run."""
        lost = []
        for dependant in self._dependants.pop(job.key, []):
            if self._unmet.pop(dependant.key, None) is not None:
                lost += [dependant, *self.fail(dependant)]
        return lost
