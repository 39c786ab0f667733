"""Keeps MLflow up to date from a thread of the coordinator, so that no job waits for it."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from types import TracebackType

from bench.core.files import read_json, write_json
from bench.core.keys import digest
from bench.store.folder import Store
from bench.store.mlflow_log import MlflowLog
from bench.store.runs import Run
from bench.store.tracking import Tracking


class Mirror:
    """A ledger in the run folder lists what each store has, so a rerun with nothing new does not import MLflow."""

    def __init__(self, store: Store, tracking: Tracking | None, say: Callable[[str], None]) -> None:
        self._store, self._tracking, self._say = store, tracking, say
        self._ledger = store.root / "mirrored" / f"{digest(tracking.shown if tracking else '')}.json"
        store_is_gone = tracking is not None and tracking.file is not None and not tracking.file.exists()
        self._logged = set(() if store_is_gone else read_json(self._ledger) or ())
        self._waiting: dict[str, list[Run]] = defaultdict(list)
        self._queue: queue.Queue[tuple[str, Callable[[MlflowLog], None]] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._failed = False

    def __enter__(self) -> "Mirror":
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._queue.put(None)
        if error is not None:
            self._failed = True
            return
        self._thread.join()
        if self._tracking and not self._failed:
            self._say(f"MLflow: {self._tracking.how_to_open()}")

    def follow(self, runs: Sequence[Run], pending_jobs: Collection[str]) -> None:
        """Logs the finished runs now, and each of the others when its last job is done."""
        for run in runs:
            if run.spec.jobs[-1] in pending_jobs:
                self._waiting[run.spec.jobs[-1]].append(run)
            elif run.status == "done":
                self._add_run(run)

    def job_done(self, job_key: str) -> None:
        for run in self._waiting.pop(job_key, []):
            self._add_run(run)

    def add_report(self, key: str) -> None:
        self._add(key, lambda log: log.log_report(self._store.root / "report", key))

    def wait(self) -> None:
        self._queue.join()

    def _add_run(self, run: Run) -> None:
        # A fresh copy, whose cached records are freed once it is logged.
        self._add(run.spec.key, lambda log: log.log_run(replace(run)))

    def _add(self, key: str, write: Callable[[MlflowLog], None]) -> None:
        if self._tracking and key not in self._logged:
            self._queue.put((key, write))

    def _serve(self) -> None:
        log = None
        while (item := self._queue.get()) is not None:
            key, write = item
            assert self._tracking is not None
            try:
                if not self._failed:
                    log = log or MlflowLog(self._tracking, self._store.root)
                    write(log)
                    self._logged.add(key)
                    write_json(self._ledger, sorted(self._logged))
            except Exception as error:
                self._failed = True
                cause = self._tracking.redact(f"{type(error).__name__}: {error}").splitlines()[0][:200]
                self._say(
                    f"warning: MLflow at {self._tracking.shown} failed ({cause}). The run goes on and its results are "
                    "safe; the same command logs them once the store works."
                )
            finally:
                self._queue.task_done()
