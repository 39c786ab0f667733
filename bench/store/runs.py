"""A run as reports see it: what was asked for, and what the folder holds of it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bench import metrics
from bench.data.info import OOD_TEST, DataInfo
from bench.store.folder import Address, Failure, Store
from bench.store.manifest import RunSpec
from bench.store.predictions import Predictions

ID_METRICS = {"accuracy": metrics.accuracy, "ece": metrics.ece, "nll": metrics.nll, "brier": metrics.brier}
OOD_METRICS = {"auroc": metrics.auroc}
COLLAPSED = "collapsed to one class"


@dataclass(frozen=True)
class Measurement:
    selection: str
    ood_set: str
    """Empty for a metric of the ID test set alone."""
    metric: str
    value: float
    note: str


def timing_address(model_key: str, number: int) -> Address:
    """Measuring again adds the next number, and the last one counts."""
    return f"timings/{model_key}-{number}"


def timing_count(store: Store, model_key: str) -> int:
    return next(number for number in itertools.count() if not store.has(timing_address(model_key, number)))


@dataclass(frozen=True, eq=False)
class Run:
    spec: RunSpec
    data: DataInfo
    store: Store
    running_jobs: frozenset[str] = frozenset()

    @cached_property
    def status(self) -> str:
        """done, running, failed or missing."""
        if self.spec.outdated:
            return "missing"
        if all(self.store.has(address) for sets in self.spec.evaluations.values() for address in sets.values()):
            return "done"
        if self.failure:
            return "failed"
        return "running" if self.running_jobs.intersection(self.spec.jobs) else "missing"

    @cached_property
    def failure(self) -> Failure | None:
        return next(filter(None, map(self.store.failure, self.spec.jobs)), None)

    @property
    def reason(self) -> str:
        """Why the run is not done, where there is more to say than its status."""
        if self.spec.outdated:
            return "ran with older code; ask for this seed again"
        return f"{self.failure.job}: {self.failure.cause}" if self.failure and self.status == "failed" else ""

    def predictions(self, selection: str, role: str = "test") -> Predictions:
        """On the set `val`, `val-ood`, `test` or `test-ood:<name>`."""
        return Predictions.load(self.store.path(self.spec.evaluations[selection][role]))

    @cached_property
    def fit(self) -> dict[str, Any]:
        """The fit's record, with its `history` by epoch, the `chosen` epochs and its `provenance`."""
        return self.store.record(self.spec.model.fit)

    @cached_property
    def networks(self) -> list[dict[str, Any]]:
        """The records of the trained networks that this run uses."""
        addresses = dict.fromkeys(model.fit for model in self.spec.model.lineage() if not model.parents)
        return [self.store.record(address) for address in addresses]

    @cached_property
    def seconds(self) -> dict[str, float]:
        """Time spent on its networks, on deriving from them, and on the GAN."""
        derived = {model.fit for model in self.spec.model.lineage() if model.parents}
        return {
            "networks": sum(record["seconds"] for record in self.networks),
            "deriving": sum(self.store.record(address)["seconds"] for address in derived),
            "gan": sum(self.store.record(address)["seconds"] for address in self.spec.generators),
        }

    @cached_property
    def timing(self) -> dict[str, Any] | None:
        count = timing_count(self.store, self.spec.model.key)
        return self.store.record(timing_address(self.spec.model.key, count - 1)) if count else None

    @cached_property
    def measurements(self) -> list[Measurement]:
        """Every test metric. Those of a run that is not done are NaN, so that it is seen to be absent."""
        return [each for selection in self.spec.evaluations for each in self._measure(selection)]

    def _measure(self, selection: str) -> Iterator[Measurement]:
        test = self.predictions(selection) if self.status == "done" else None
        note = self.reason if test is None else COLLAPSED * _collapsed(test)
        for name, of_labels in ID_METRICS.items():
            yield Measurement(selection, "", name, of_labels(test.probs, test.labels) if test else np.nan, note)
        for ood_set in self.data.ood_sets:
            ood = self.predictions(selection, OOD_TEST + ood_set) if test else None
            for name, of_scores in OOD_METRICS.items():
                value = of_scores(test.score, ood.score) if test and ood else np.nan
                yield Measurement(selection, ood_set, name, value, note)


def _collapsed(test: Predictions) -> bool:
    """Whether nearly every image gets one class, although the labels are not like that."""
    predicted, true = (np.bincount(each).max() / len(each) for each in (test.probs.argmax(1), test.labels))
    return bool(predicted >= 0.99 > true)
