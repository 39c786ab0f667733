"""Runs each job in a process of its own on this machine, so that a crash costs that job alone."""

import math
import multiprocessing
import os
import signal
import sys
import time
import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from bench.common.words import duration
from bench.execution.events import Event, Fault, FaultKind, JobEnded
from bench.execution.fork_server import starting_worker
from bench.execution.worker import WorkerInput, work
from bench.planning.job import Job
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store
from bench.store.provenance import software

# The exit code that multiprocessing gives a worker when its fork server has died.
_SERVER_GONE = 255


@dataclass
class _Running:
    job: Job
    process: BaseProcess
    pipe: Connection
    deadline: float
    fault: Fault | None = None


class LocalExecutor:
    def __init__(self, store: Store, files: PluginFiles, job_timeout: float | None = None) -> None:
        self.store, self.files, self.job_timeout = store, files, job_timeout or math.inf
        self._running: list[_Running] = []
        self._unstarted: list[tuple[Job, Event]] = []
        self._processes: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")

    def start(self, job: Job, device: str) -> None:
        log = self.store.log_path(job.key, job.title)
        given = WorkerInput(job.title, job.task, device, self.store, log, self.files, software(), dict(os.environ))
        ours, theirs = self._processes.Pipe(duplex=False)
        process = self._processes.Process(target=work, args=(given, theirs), name=job.title)
        try:
            with _main_module_hidden(), starting_worker(), theirs:
                process.start()
        except (EOFError, ConnectionError):
            ours.close()
            self._unstarted.append((job, JobEnded(Fault("its process was killed as it started", FaultKind.LOST))))
        else:
            self._running.append(_Running(job, process, ours, time.monotonic() + self.job_timeout))

    def poll(self, seconds: float) -> list[tuple[Job, Event]]:
        events, self._unstarted = self._unstarted, []
        pipes = [each.pipe for each in self._running if not each.pipe.closed]
        wait([*pipes, *(each.process.sentinel for each in self._running)], seconds)
        for each in list(self._running):
            # Read before the pipe is drained, so that a process's last message is never missed.
            exit_code = each.process.exitcode
            events += [(each.job, event) for event in _drain(each)]
            if exit_code is not None:
                whole = all(map(self.store.has, each.job.outputs))
                events.append((each.job, JobEnded(None if whole else each.fault or _fault_of_exit(exit_code))))
                self._release(each)
            elif time.monotonic() > each.deadline:
                each.fault = Fault(f"it ran past --job-timeout ({duration(self.job_timeout)}), and was stopped")
                each.process.kill()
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


def _drain(running: _Running) -> Iterator[Event]:
    while not running.pipe.closed:
        try:
            # On Windows it is already `poll` that raises when the worker has died.
            if not running.pipe.poll():
                return
            message = running.pipe.recv()
        except (EOFError, OSError):
            running.pipe.close()
            return
        if isinstance(message, Fault):
            running.fault = message
        else:
            yield message


def _fault_of_exit(code: int) -> Fault:
    if code == _SERVER_GONE:
        return Fault("the process that it was forked from was killed", FaultKind.LOST)
    if code >= 0:
        return Fault(f"its process exited with status {code} before the result was written")
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    # These come from outside. A crash, such as SIGSEGV, would only happen again.
    return Fault(
        f"its process was ended by {name}", FaultKind.LOST if name in ("SIGKILL", "SIGTERM") else FaultKind.ERROR
    )


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """multiprocessing runs the main script again in each child, and with it any unguarded call of `bench.run`."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
