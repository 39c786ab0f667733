"""Estimates the wall time of a list of jobs, from a few measured steps of each kind of work in it."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from bench.planning.job import Job, JobQueue
from bench.tasks.work import Work

Rates = Mapping[tuple[str, str], float]
"""Seconds for each sample, by kind and activity."""

# Starting a process, and writing and checking its result.
_SECONDS_PER_JOB = 0.15


def expected_seconds(jobs: Sequence[Job], rates: Rates) -> dict[str, float]:
    """Each job's time. Work without a measured rate gets a rough one, which is enough to weigh a progress bar."""

    def seconds(work: Work) -> float:
        return work.images * (rates.get((work.kind, work.activity)) or work.rough_rate)

    return {job.key: _SECONDS_PER_JOB + job.other_seconds + sum(map(seconds, job.work)) for job in jobs}


def wall_seconds(jobs: Sequence[Job], seconds: Mapping[str, float], workers: int) -> float:
    """Simulates the schedule, since a GAN that others wait for can leave workers idle."""
    queue, now = JobQueue(jobs), 0.0
    running: list[tuple[float, str, Job]] = []
    while True:
        for job in islice(queue.ready(), workers - len(running)):
            heapq.heappush(running, (now + seconds[job.key], job.key, job))
        if not running:
            return now
        now, _, job = heapq.heappop(running)
        for each in (*job.covers, job):
            queue.release(each)


class Forecast:
    """The time that is left. What jobs really take corrects the estimates of jobs like them, and hardly any others."""

    def __init__(self, jobs: Sequence[Job], expected: Mapping[str, float], workers: int) -> None:
        self.expected, self.workers = expected, workers
        self._left, self._total = dict(expected), sum(expected.values())
        self._types = {job.key: type(job.task).__name__ for job in jobs}
        self._spent: dict[str, float] = {}
        self._left_of_type, self._done_of_type, self._spent_of_type = (defaultdict[str, float](float) for _ in range(3))
        for key, seconds in expected.items():
            self._left_of_type[self._types[key]] += seconds

    @property
    def share_done(self) -> float:
        return 1 - sum(self._left_of_type.values()) / self._total

    def record(self, key: str, share: float, seconds: float | None) -> None:
        """`share` of the job has taken `seconds`. With None it is done, or lost, without having been measured."""
        kind, progress = self._types[key], self._left[key] - (1 - share) * self.expected[key]
        self._left[key] -= progress
        self._left_of_type[kind] -= progress
        if seconds is not None:
            self._done_of_type[kind] += progress
            self._spent_of_type[kind] += max(0.0, seconds - self._spent.get(key, 0.0))
            self._spent[key] = seconds

    def seconds_left(self, running: Mapping[str, float]) -> float:
        """`running` has the seconds since each running job began."""
        # The constants stand for some seconds of work that went as expected.
        overall = (sum(self._spent_of_type.values()) + 10) / (sum(self._done_of_type.values()) + 10)
        prior = min(max(overall, 0.5), 2.0)
        weights = {kind: min(5.0, 0.02 * left) + 1e-6 for kind, left in self._left_of_type.items()}
        ratios = {
            kind: (self._spent_of_type[kind] + weight * prior) / (self._done_of_type[kind] + weight)
            for kind, weight in weights.items()
        }
        total, longest = sum(ratios[kind] * left for kind, left in self._left_of_type.items()), 0.0
        for key, elapsed in running.items():
            planned, unreported = ratios[self._types[key]] * self._left[key], elapsed - self._spent.get(key, 0.0)
            # A job that is overdue has some way to go yet.
            left = max(planned - unreported, 0.2 * unreported)
            total, longest = total + left - planned, max(longest, left)
        return max(total / self.workers, longest)
