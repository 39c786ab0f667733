"""Keeps MLflow up to date from a thread of the coordinator, so that no job waits for it."""

import queue
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType

from bench.common.files import as_typed, read_json, write_json
from bench.common.hashing import digest
from bench.results.runs import Run, Status
from bench.store.folder import Store
from bench.store.searches import Search, Trial
from bench.tracking.address import Tracking
from bench.tracking.mlflow_log import MlflowLog, trial_key

PATIENCE_SECONDS = 30.0
"""How long a finished grid waits for a store on the network."""

PAUSES = (1, 2, 4, 8, 15, 30, 60)
"""A server that asks for fewer requests gets the same again after each of these."""


class Mirror:
    """A file in the run folder lists what each store has, so a rerun with nothing new does not import MLflow."""

    def __init__(self, store: Store, tracking: Tracking | None, say: Callable[[str], None]) -> None:
        self._store, self._tracking, self._say = store, tracking, say
        self._logged_file = store.root / "mirrored" / f"{digest(tracking.shown if tracking else '')}.json"
        store_is_gone = tracking is not None and tracking.file is not None and not tracking.file.exists()
        self._logged = set(() if store_is_gone else read_json(self._logged_file) or ())
        self._waiting: dict[str, list[Run]] = defaultdict(list)
        self._queue: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._log: MlflowLog | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._working = threading.Semaphore()
        """Taken by whichever thread first gives up, so that there is one warning."""
        self._failed = False

    def __enter__(self) -> "Mirror":
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self.wait()
        if error is None and self._tracking and not self._failed:
            self._say(f"MLflow: {self._tracking.how_to_open()}")
        self._failed = True
        self._queue.put(None)

    def follow(self, runs: Sequence[Run], pending_jobs: Collection[str]) -> None:
        """Logs the finished runs now, and each of the others when its last missing job is done."""
        for run in runs:
            if pending := [key for key in run.spec.jobs if key in pending_jobs]:
                self._waiting[pending[-1]].append(run)
            elif run.status == Status.DONE:
                self._add_run(run)

    def job_done(self, job_key: str) -> None:
        for run in self._waiting.pop(job_key, []):
            if replace(run).status == Status.DONE:
                self._add_run(run)

    def add_trial(self, search: Search, trial: Trial) -> None:
        self._add(trial_key(search, trial), lambda log: log.log_trial(search, trial))

    def add_report(self, key: str) -> None:
        self._add(key, lambda log: log.log_report(key))

    def wait(self) -> None:
        if self._tracking and not self._failed:
            reached = threading.Event()
            self._queue.put(reached.set)
            if not reached.wait(None if self._tracking.file else PATIENCE_SECONDS):
                self._give_up(self._tracking, f"still busy after {PATIENCE_SECONDS:.0f} s")

    def _add_run(self, run: Run) -> None:
        # A fresh copy, whose cached records are freed once it is logged.
        self._add(run.spec.key, lambda log: log.log_run(replace(run)))

    def _add(self, key: str, write: Callable[[MlflowLog], object]) -> None:
        if self._tracking and key not in self._logged:
            self._queue.put(partial(self._write, self._tracking, key, write))

    def _serve(self) -> None:
        for task in iter(self._queue.get, None):
            task()

    def _write(self, tracking: Tracking, key: str, write: Callable[[MlflowLog], object]) -> None:
        pauses = list(PAUSES)
        while not self._failed and key not in self._logged:
            try:
                self._log = self._log or MlflowLog(tracking, self._store)
                write(self._log)
                write_json(self._logged_file, sorted({*self._logged, key}))
                self._logged.add(key)
            except Exception as error:
                if pauses and re.search(r"\b429\b|REQUEST_LIMIT_EXCEEDED", str(error)):
                    time.sleep(pauses.pop(0))
                else:
                    self._give_up(tracking, tracking.describe(error))

    def _give_up(self, tracking: Tracking, cause: str) -> None:
        if not self._failed and self._working.acquire(blocking=False):
            self._failed = True
            self._say(
                f"warning: MLflow at {tracking.shown} failed ({cause}). The run goes on and its results are "
                f"safe; `bench sync {as_typed(self._store.root)}` with the same store logs them once it works."
            )
