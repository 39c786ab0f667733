"""Writes runs, trials and reports to MLflow. Every call can be repeated, and logs nothing twice."""

import logging
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from bench.common.files import atomic_file, sqlite_uri
from bench.common.hashing import digest
from bench.results.runs import Run
from bench.store.folder import Store
from bench.store.searches import Search, Trial
from bench.tracking.address import Tracking

_KEY_TAG = "bench.key"

Point = tuple[str, float, int]
"""A metric's name, value and step."""


def trial_key(search: Search, trial: Trial) -> str:
    return digest(search.key, trial.number, trial.values, trial.objective_value is None)


class MlflowLog:
    def __init__(self, tracking: Tracking, store: Store) -> None:
        # MLflow reads these when it is imported. By default it reports usage, and retries a dead server for minutes.
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        import mlflow

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._entities = mlflow.entities
        self._client = _connect(mlflow, tracking)
        self._experiment = self._open_experiment(tracking, store.root)
        self._store, self._known = store, self._runs_by_key()

    def log_run(self, run: Run) -> bool:
        """Each `log_` method returns whether the store lacked it."""
        spec, fit = run.spec, run.fit
        named = {"pair": spec.pair, "row": spec.row, "method": spec.model.method, "seed": spec.seed}
        params = {**spec.recipe, **{f"method.{name}": value for name, value in spec.params.items()}, **named}

        def fill(info: Any) -> None:
            tags = {
                **fit["provenance"],
                **{f"data.{role}": each.fingerprint for role, each in run.data.sets.items()},
                "code": spec.code,
                "fit": spec.model.fit,
                "note": "; ".join(dict.fromkeys(f"{m.selection}: {m.note}" for m in run.measurements if m.note)),
            }
            self._send(info, params, tags, _metrics(run))

        return self._log(spec.key, f"{spec.row} {spec.pair} seed {spec.seed}", fill, fit)

    def log_trial(self, search: Search, trial: Trial) -> bool:
        fit = self._store.record(trial.fit) if self._store.is_intact(trial.fit) else None
        params = {**trial.values, "pair": search.pair, "row": search.row, "trial": trial.number}
        tags = {"search": search.key, "objective": search.rule, "fit": trial.fit, "note": trial.note}
        measured = [(f"val/{name}", value, 0) for name, value in trial.measured.items()]
        measured += _curves(fit) if fit else ()
        name = f"{search.row} {search.pair} trial {trial.number}"
        return self._log(trial_key(search, trial), name, lambda info: self._send(info, params, tags, measured), fit)

    def log_report(self, key: str) -> bool:
        folder = str(self._store.root / "report")
        return self._log(key, "report", lambda info: self._client.log_artifacts(info.run_id, folder, "report"), None)

    def _log(self, key: str, name: str, fill: Callable[[Any], None], record: Mapping[str, Any] | None) -> bool:
        """Makes the run, or completes a half-written one."""
        known = self._known.get(key)
        if known and known.status == "FINISHED":
            return False
        ended = round(1000 * record["finished"]) if record else None
        began = round(1000 * (record["finished"] - record["seconds"])) if record else None
        self._known[key] = info = known or self._client.create_run(self._experiment, began, {_KEY_TAG: key}, name).info
        fill(info)
        self._client.set_terminated(info.run_id, end_time=ended)
        return True

    def _send(self, info: Any, params: Mapping[str, Any], tags: Mapping[str, Any], measured: Iterable[Point]) -> None:
        self._client.log_batch(
            info.run_id,
            # A metric that is sent again with the same timestamp is stored once.
            metrics=[self._entities.Metric(_key(name), value, info.start_time, step) for name, value, step in measured],
            params=[self._entities.Param(_key(name), str(value)) for name, value in params.items()],
            tags=[self._entities.RunTag(_key(name), str(value)) for name, value in tags.items()],
        )

    def _runs_by_key(self) -> dict[str, Any]:
        """A slow server may act on a request that timed out. The unfinished duplicate that this leaves is removed."""
        known: dict[str, Any] = {}
        for run in sorted(self._search(), key=lambda run: run.info.status != "FINISHED"):
            key = run.data.tags.get(_KEY_TAG)
            if key and known.setdefault(key, run.info).run_id != run.info.run_id and run.info.status != "FINISHED":
                self._client.delete_run(run.info.run_id)
        return known

    def _open_experiment(self, tracking: Tracking, out: Path) -> str:
        name = tracking.experiment(out)
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # Without a location, a local store puts artifacts in ./mlruns.
            location = None if tracking.is_server else (out / "mlflow-artifacts").as_uri()
            return str(self._client.create_experiment(name, location))
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _search(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            yield from page
            if not (token := page.token):
                return


def _connect(mlflow: Any, tracking: Tracking) -> Any:
    if tracking.file is None:
        return mlflow.MlflowClient(tracking.uri)
    # Two processes that create one SQLite store at once ruin it.
    with FileLock(tracking.file.with_name(f".{tracking.file.name}.lock")):
        if not tracking.file.exists():
            # So does a kill between two of its migrations, and so it is made under another name.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, atomic_file(tracking.file) as draft:
                mlflow.MlflowClient(sqlite_uri(Path(folder, "new.db")))
                shutil.copyfile(Path(folder, "new.db"), draft)
        return mlflow.MlflowClient(tracking.uri)


def _metrics(run: Run) -> Iterator[Point]:
    for each in run.measurements:
        if not math.isnan(each.value):
            yield "/".join(filter(None, ["test", each.selection, each.metric, each.ood_set, each.shift])), each.value, 0
    for index, network in enumerate(run.networks):
        yield from _curves(network, f"member {index + 1}/" if len(run.networks) > 1 else "")
    yield from ((f"seconds/{part}", seconds, 0) for part, seconds in run.seconds.items())


def _curves(fit: Mapping[str, Any], prefix: str = "") -> Iterator[Point]:
    for measured in fit["history"]:
        yield from ((prefix + name, value, measured["epoch"]) for name, value in measured.items() if name != "epoch")
    yield from ((f"{prefix}chosen_epoch/{name}", epoch, 0) for name, epoch in fit["chosen"].items())


def _key(name: str) -> str:
    """MLflow admits few characters in a key, and nothing that reads as a relative path."""
    parts = re.sub(r"[^/\w.\- ]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]
