"""Writes runs and reports to MLflow. Every call can be repeated, and logs nothing twice."""

import logging
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from bench.store.runs import Run
from bench.store.tracking import Tracking

_KEY_TAG = "bench.key"
_BATCH = 900


class MlflowLog:
    def __init__(self, tracking: Tracking, out: Path) -> None:
        # MLflow reads these when it is imported. By default it reports usage, and retries a dead server for minutes.
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        import mlflow

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._entities = mlflow.entities
        self._client = _connect(mlflow, tracking)
        self._experiment = self._open_experiment(tracking, out)
        self._known = {run.data.tags.get(_KEY_TAG): run.info for run in self._search()}

    def log_run(self, run: Run) -> None:
        spec, fit = run.spec, run.fit
        # Times come from the record: a metric that is sent again with the same timestamp is stored once.
        ended = round(1000 * fit["finished"])
        began = ended - round(1000 * fit["seconds"])
        run_id = self._begin(spec.key, f"{spec.row} {spec.pair} seed {spec.seed}", began)
        if run_id is None:
            return
        named = {"pair": spec.pair, "row": spec.row, "method": spec.model.method, "seed": spec.seed}
        params = {**spec.recipe, **{f"method.{name}": value for name, value in spec.params.items()}, **named}
        tags = {
            **fit["provenance"],
            **{f"data.{role}": each.fingerprint for role, each in run.data.sets.items()},
            "code": spec.code,
            "fit": spec.model.fit,
            "note": "; ".join(dict.fromkeys(f"{m.selection}: {m.note}" for m in run.measurements if m.note)),
        }
        self._client.log_batch(
            run_id,
            params=[self._entities.Param(_key(name), str(value)) for name, value in params.items()],
            tags=[self._entities.RunTag(_key(name), str(value)) for name, value in tags.items()],
        )
        metrics = [self._entities.Metric(_key(name), value, ended, step) for name, value, step in _metrics(run)]
        for start in range(0, len(metrics), _BATCH):
            self._client.log_batch(run_id, metrics=metrics[start : start + _BATCH])
        self._client.set_terminated(run_id, end_time=ended)

    def log_report(self, folder: Path, key: str) -> None:
        run_id = self._begin(key, "report", None)
        if run_id is not None:
            self._client.log_artifacts(run_id, str(folder), "report")
            self._client.set_terminated(run_id)

    def _begin(self, key: str, name: str, start_time: int | None) -> str | None:
        """A new run or a half-written one; None if it is there whole."""
        if key in self._known:
            return None if self._known[key].status == "FINISHED" else str(self._known[key].run_id)
        return str(self._client.create_run(self._experiment, start_time, {_KEY_TAG: key}, name).info.run_id)

    def _open_experiment(self, tracking: Tracking, out: Path) -> str:
        name = f"bench/{out.name}"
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
        return mlflow.MlflowClient(tracking.uri)


def _metrics(run: Run) -> Iterator[tuple[str, float, int]]:
    for each in run.measurements:
        if not math.isnan(each.value):
            yield "/".join(filter(None, ["test", each.selection, each.metric, each.ood_set])), each.value, 0
    for index, network in enumerate(run.networks):
        prefix = f"member {index + 1}/" if len(run.networks) > 1 else ""
        for measured in network["history"]:
            yield from ((prefix + name, v, measured["epoch"]) for name, v in measured.items() if name != "epoch")
        yield from ((f"{prefix}chosen_epoch/{name}", epoch, 0) for name, epoch in network["chosen"].items())
    yield from ((f"seconds/{part}", seconds, 0) for part, seconds in run.seconds.items())


def _key(name: str) -> str:
    """MLflow admits few characters in a key, and nothing that reads as a relative path."""
    parts = re.sub(r"[^/\w.\- ]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]
