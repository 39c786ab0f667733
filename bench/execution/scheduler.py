"""Runs the missing jobs of a plan. A failure costs that job and those that need it; the rest go on."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.execution.events import TOO_LARGE_ALONE, EpochEnded, Executor, Fault, FaultKind, Warned
from bench.execution.progress import Progress
from bench.planning.job import Job, JobQueue
from bench.store.folder import Failure, Store

ATTEMPTS = 4
"""How often a job is started if its process keeps being killed."""


def missing(jobs: Sequence[Job], store: Store) -> list[Job]:
    needed = {job.key: job for job in jobs if not job.auxiliary and not all(map(store.is_intact, job.outputs))}
    helpers = {need.key: need for job in needed.values() for need in job.needs if need.auxiliary}
    needed |= {key: job for key, job in helpers.items() if not all(map(store.is_intact, job.outputs))}
    return [job for job in jobs if job.key in needed]


def place(ready: Iterable[Job], busy: Sequence[str], room: Counter[str]) -> Iterator[tuple[Job, str]]:
    """The first of `ready`, each with the least loaded device that has room. `busy` has the running jobs' devices."""
    load = Counter(busy)
    for job in islice(ready, max(0, room.total() - len(busy))):
        device = min((device for device in room if load[device] < room[device]), key=load.__getitem__)
        load[device] += 1
        yield job, device


class Scheduler:
    def __init__(self, store: Store, slots: Sequence[str], executor: Executor, progress: Progress) -> None:
        self.store, self.executor, self.progress = store, executor, progress
        self._room, self._full_room = Counter(slots), Counter(slots)
        self._running: dict[Job, tuple[str, int]] = {}
        """Each job's device, and how many could share it when the job started."""
        self._kills: Counter[Job] = Counter()

    def run(self, jobs: Sequence[Job], on_done: Callable[[Job], None] = lambda _: None) -> list[Failure]:
        queue, failures = JobQueue(jobs), []
        self._set_aside_damaged(jobs)
        self.store.root.mkdir(parents=True, exist_ok=True)
        folder = self.store.root.stat()
        try:
            while self._start(queue):
                events = self.executor.poll(1.0)
                # A worker may already have made a new folder in its place.
                if not self.store.root.exists() or not os.path.samestat(folder, self.store.root.stat()):
                    raise BenchError(
                        f"the run folder {self.store.root} was moved or deleted, so the run has stopped. To resume, "
                        "give its new place as --out."
                    )
                for job, event in events:
                    if isinstance(event, EpochEnded):
                        self.progress.advanced(job, event.epoch)
                    elif isinstance(event, Warned):
                        self.progress.say(f"warning: {job.title}: {event.text}")
                    elif event.fault is None:
                        del self._running[job]
                        self.progress.finished(job)
                        for address in (address for need in job.needs if need.part_of for address in need.outputs):
                            self.store.discard(address)
                        for each in (*job.covers, job):
                            queue.release(each)
                            on_done(each)
                    elif retry := self._retry(job, event.fault):
                        queue.again(job)
                        self.progress.retrying(job, f"{event.fault.cause.rstrip('.')}. {retry}")
                    elif job.covers:
                        queue.release(job)
                        cause = event.fault.cause.rstrip(".")
                        self.progress.gave_up(job, f"{job.title}: {cause}. They run one by one.")
                    else:
                        failures.append(self._fail(job, event.fault, queue))
            return failures
        finally:
            self.executor.stop()

    def _start(self, queue: JobQueue) -> bool:
        """Fills the free slots, and says whether anything runs."""
        for job, device in place(queue.ready(), [device for device, _ in self._running.values()], self._room):
            self.executor.start(job, device)
            self._running[job] = device, self._room[device]
            self.progress.started(job)
        self.store.set_running([each.part_of or each.key for job in self._running for each in (job, *job.covers)])
        return bool(self._running)

    def _retry(self, job: Job, fault: Fault) -> str:
        """What is done for the job to be tried again; empty if nothing would help."""
        device, shared_by = self._running.pop(job)
        if fault.kind is FaultKind.DISK:
            raise BenchError(fault.cause)
        if job.covers:
            return ""
        if fault.kind is FaultKind.LOST:
            self._kills[job] += 1
            return "Trying again." if self._kills[job] < ATTEMPTS else ""
        if fault.kind is FaultKind.DEVICE_MEMORY and shared_by > 1:
            self._room[device] = min(self._room[device], shared_by // 2)
            return f"Trying again with {counted(self._room[device], 'job')} at once on {device}."
        if fault.kind is FaultKind.DEVICE_MEMORY:
            # It does not fit alone, so the others were not the cause.
            self._room[device] = self._full_room[device]
        return ""

    def _fail(self, job: Job, fault: Fault, queue: JobQueue) -> Failure:
        advice = {
            FaultKind.LOST: f", {ATTEMPTS} times; if memory ran out, use fewer --workers or a smaller batch_size",
            FaultKind.DEVICE_MEMORY: TOO_LARGE_ALONE,
        }
        log = self.store.log_path(job.key, job.title).relative_to(self.store.root)
        failure = Failure(job.title, fault.cause + advice.get(fault.kind, ""), log.as_posix())
        self.store.set_failure(job.part_of or job.key, failure)
        lost = queue.fail(job)
        consequence = f", so {len(lost)} more cannot run" if lost else ""
        self.progress.gave_up(job, f"{job.title} FAILED{consequence}: {failure.cause}", lost)
        return failure

    def _set_aside_damaged(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.store.set_failure(job.key, None)
            for address in job.outputs:
                if self.store.exists(address) and (damage := self.store.damage(address)):
                    aside = self.store.set_aside(address)
                    self.progress.say(f"warning: {damage} ({job.title}); moved to {aside}, and made again")
