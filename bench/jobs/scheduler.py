"""Runs the missing jobs of a plan. A failure costs that job and those that need it; the rest go on."""

from collections.abc import Callable, Sequence

from bench.jobs.executor import EpochEnded, Executor
from bench.jobs.job import Job
from bench.jobs.placement import place
from bench.jobs.progress import Progress
from bench.jobs.queue import JobQueue
from bench.store.folder import Failure, Store


def missing(jobs: Sequence[Job], store: Store) -> list[Job]:
    return [job for job in jobs if not all(map(store.is_whole, job.outputs))]


def run_jobs(
    jobs: Sequence[Job],
    store: Store,
    slots: Sequence[str],
    executor: Executor,
    progress: Progress,
    on_done: Callable[[Job], None] = lambda _: None,
) -> list[Failure]:
    queue = JobQueue(jobs)
    failures: list[Failure] = []
    devices: dict[str, str] = {}
    _clear_the_way(jobs, store, progress)
    try:
        while True:
            for job, device in place(queue.ready(), list(devices.values()), slots):
                executor.start(job, device)
                devices[job.key] = device
                progress.started(job)
                store.set_running(list(devices))
            if not devices:
                return failures
            for event in executor.poll(1.0):
                job = event.job
                if isinstance(event, EpochEnded):
                    progress.advanced(job, event.epoch)
                    continue
                del devices[job.key]
                store.set_running(list(devices))
                if event.cause is None:
                    queue.succeed(job)
                    progress.finished(job)
                    on_done(job)
                else:
                    log = store.log_path(job.key, job.title).relative_to(store.root)
                    failures.append(Failure(job.title, event.cause, log.as_posix()))
                    store.set_failure(job.key, failures[-1])
                    progress.failed(job, event.cause, queue.fail(job))
    finally:
        executor.stop()


def _clear_the_way(jobs: Sequence[Job], store: Store, progress: Progress) -> None:
    for job in jobs:
        store.set_failure(job.key, None)
        for address in job.outputs:
            if store.path(address).exists() and not store.is_whole(address):
                progress.say(f"warning: {address} ({job.title}) is damaged; moved to {store.set_aside(address)}")
