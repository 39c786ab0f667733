"""The order in which jobs become ready."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bench.planning.job import Job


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
