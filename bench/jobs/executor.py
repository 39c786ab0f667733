"""Runs each job in a process of its own on this machine, so that a crash costs that job alone."""

import multiprocessing
import os
import signal
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol

from bench.jobs.job import Job
from bench.jobs.worker import Order, work
from bench.store.folder import Store
from bench.store.provenance import software

# An optimiser imports torch._dynamo, which takes seconds. Nothing preloaded may touch CUDA.
PRELOAD = ["torch", "torch._dynamo", "bench.jobs.tasks", "bench.jobs.worker"]


@dataclass(frozen=True)
class EpochEnded:
    job: Job
    epoch: int


@dataclass(frozen=True)
class JobEnded:
    job: Job
    cause: str | None
    """Why it failed, if it did."""


class Executor(Protocol):
    def start(self, job: Job, device: str) -> None: ...

    def poll(self, seconds: float) -> list[EpochEnded | JobEnded]:
        """What has happened, waiting at most `seconds` for something to."""

    def stop(self) -> None:
        """Ends every running job."""


@dataclass
class _Running:
    job: Job
    process: BaseProcess
    pipe: Connection
    cause: str | None = None


class LocalExecutor:
    def __init__(self, store: Store, files: Mapping[str, Path]) -> None:
        self.store, self.files = store, files
        self._running: list[_Running] = []
        self._processes: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        if sys.platform == "linux":
            self._processes.set_forkserver_preload(PRELOAD)

    def start(self, job: Job, device: str) -> None:
        log = self.store.log_path(job.key, job.title)
        order = Order(job.title, job.task, device, self.store, log, self.files, software(), dict(os.environ))
        ours, theirs = self._processes.Pipe(duplex=False)
        process = self._processes.Process(target=work, args=(order, theirs), name=job.title)
        with _main_module_hidden(), _our_import_path(), theirs:
            process.start()
        self._running.append(_Running(job, process, ours))

    def poll(self, seconds: float) -> list[EpochEnded | JobEnded]:
        pipes = [each.pipe for each in self._running if not each.pipe.closed]
        wait([*pipes, *(each.process.sentinel for each in self._running)], seconds)
        events: list[EpochEnded | JobEnded] = []
        for each in list(self._running):
            # Read before the pipe is drained, so that a process's last words are never missed.
            exit_code = each.process.exitcode
            events += _drain(each)
            if exit_code is not None:
                whole = all(map(self.store.has, each.job.outputs))
                events.append(JobEnded(each.job, None if whole else each.cause or _describe_exit(exit_code)))
                self._release(each)
        return events

    def stop(self) -> None:
        for each in self._running:
            each.process.kill()
        for each in list(self._running):
            self._release(each)

    def _release(self, running: _Running) -> None:
        self._running.remove(running)
        running.process.join()
        running.process.close()
        running.pipe.close()


def _drain(running: _Running) -> Iterator[EpochEnded]:
    while not running.pipe.closed and running.pipe.poll():
        try:
            message = running.pipe.recv()
        except (EOFError, OSError):
            running.pipe.close()
            return
        if isinstance(message, str):
            running.cause = message
        else:
            yield EpochEnded(running.job, message["epoch"])


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code} before the result was written"
    advice = "; if memory ran out, use fewer --workers" * (-code == getattr(signal, "SIGKILL", None))
    return f"its process was ended by {signal.Signals(-code).name}{advice}"


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """multiprocessing runs the main script again in each child, and with it any unguarded call of `bench.run`."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _our_import_path() -> Iterator[None]:
    """A fork server would look in the current directory first, and might preload another copy of bench from there."""
    wanted = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path)}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(before)
