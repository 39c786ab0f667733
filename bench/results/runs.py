"""A run as reports see it: what was asked for, and what a folder or a table holds of it."""

import inspect
import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench import metrics
from bench.common.hashing import digest
from bench.core.metric import Metric
from bench.core.predictions import Predictions
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.legacy.near_copies import NearCopies
from bench.plugins.loading import describe_failure
from bench.results.measures import (
    METRICS,
    Flag,
    Measurement,
    Memo,
    Metrics,
    collapse_of,
    gravest,
    measuring_code,
    score_fault,
)
from bench.shipping.verdicts import KEEP, fit_thresholds, unknown_score, verdicts
from bench.store.arrays import PICTURES_FILE, PREDICTIONS_FILE, load_predictions
from bench.store.folder import Address, Failure, Store
from bench.store.manifest import RunSpec

_OF_SWEEPS = ("nll", "auroc")
"""All that is measured of a row's cheaper settings."""
_OLDER_CODE = "ran with older code; ask for this seed again"


class Status(StrEnum):
    DONE = "done"
    RUNNING = "running"
    FAILED = "failed"
    MISSING = "missing"

    __repr__ = str.__repr__


def timing_address(model_key: str, number: int) -> Address:
    """Measuring again adds the next number, and the last one counts."""
    return f"timings/{model_key}-{number}"


def timing_count(store: Store, model_key: str) -> int:
    return next(number for number in itertools.count() if not store.has(timing_address(model_key, number)))


@dataclass(frozen=True, eq=False)
class CsvRun:
    """A run read from a `results.csv`. It has its metrics, but no predictions."""

    spec: RunSpec
    data: DataInfo
    status: Status
    reason: str
    provenance: dict[str, Any]
    measurements: Sequence[Measurement]

    def outdated(self) -> "CsvRun":
        absent = [replace(each, value=np.nan, note=_OLDER_CODE, flag=Flag.NONE) for each in self.measurements]
        spec = replace(self.spec, outdated=True)
        return replace(self, spec=spec, status=Status.MISSING, reason=_OLDER_CODE, provenance={}, measurements=absent)


@dataclass(frozen=True, eq=False)
class Run:
    spec: RunSpec
    data: DataInfo
    store: Store
    running_jobs: frozenset[str] = frozenset()
    memo: Memo = field(default_factory=dict, repr=False)
    metrics: Metrics = field(default_factory=lambda: METRICS, repr=False)

    @cached_property
    def status(self) -> Status:
        if self.spec.outdated:
            return Status.MISSING
        if all(map(self.store.has, self._needed)) and not self._damage:
            return Status.DONE
        if self.failure:
            return Status.FAILED
        return Status.RUNNING if self.running_jobs.intersection(self.spec.jobs) else Status.MISSING

    @property
    def evaluations(self) -> list[Address]:
        return [address for sets in self.spec.evaluations.values() for address in sets.values()]

    @property
    def _needed(self) -> list[Address]:
        return [*self.evaluations, *(address for sets in self.spec.second_fit.values() for address in sets.values())]

    @cached_property
    def _damage(self) -> str:
        """What is wrong with a run that has been evaluated."""
        evaluated = [address for address in self._needed if self.store.exists(address)]
        if not evaluated:
            return ""
        parts = [*evaluated, *(model.fit for model in self.spec.model.lineage()), *self.spec.generators]
        return next(filter(None, map(self.store.damage, parts)), "")

    @cached_property
    def failure(self) -> Failure | None:
        return next(filter(None, map(self.store.failure, self.spec.jobs)), None)

    @property
    def reason(self) -> str:
        """Why the run is not done, where there is more to say than its status."""
        if self.spec.outdated:
            return _OLDER_CODE
        if self.status == Status.MISSING and self._damage:
            return f"{self._damage}; run the grid again"
        return self.failure.cause if self.status == Status.FAILED and self.failure else ""

    def outdated(self) -> "Run":
        return replace(self, spec=replace(self.spec, outdated=True))

    def predictions(self, selection: str, role: str = Role.TEST) -> Predictions:
        """On the set `val`, `val-ood`, `test`, `test-ood:<name>` or `test-shift:<name>`."""
        made = load_predictions(self.store, self.spec.evaluations[Selection(selection)][Role(role)])
        ids = self.store.ids(self.data, role)
        # A shifted set may have changed since this run was evaluated.
        is_listed = ids is not None and len(ids) == len(made.score) and (not Role(role).shift or role in self._shifted)
        return replace(made, ids=np.array(ids) if is_listed else np.arange(len(made.score)))

    def near_copies(self, role: str) -> NearCopies | None:
        """Those of training samples in the set `val` or `test`. Only a run of format 2 can have any."""
        address = self.data.near_copies
        is_stored = address and role in (Role.VAL, Role.TEST) and self.store.is_intact(address)
        return NearCopies.load(self.store.path(address), role) if is_stored else None

    def near_copy_pictures(self) -> np.ndarray | None:
        """uint8, N×2×H×W×C: a few pairs of images that were taken for near-copies."""
        searches = (self.near_copies(role) for role in (Role.TEST, Role.VAL))
        older = (each.pictures for each in searches if each and each.pictures is not None)
        return next(older, self.store.samples(self.spec.data).get("near-copies"))

    def without_copies(self, selection: str, role: str) -> Predictions:
        """`predictions` on the samples that are known to be no near-copies, if any were found."""
        made, copies = self.predictions(selection, role), self.near_copies(role)
        return copies.removed_from(made) if copies else made

    def verdicts(self, selection: str, role: str = Role.TEST) -> np.ndarray:
        """Reliable, ambiguous or unknown, under the thresholds that `export` sets without --max-error."""
        thresholds = fit_thresholds(self.without_copies(selection, Role.VAL), KEEP)
        return verdicts(self.predictions(selection, role), thresholds)

    def validation_score(self, selection: str) -> float:
        """What the selection maximises on validation data: AUROC for `paper`, accuracy for `accuracy`, else −NLL."""
        known = self.predictions(selection, Role.VAL)
        if selection == Selection.PAPER:
            return metrics.auroc(known.score, self.predictions(selection, Role.VAL_OOD).score)
        if selection == Selection.ACCURACY:
            accuracy = metrics.balanced_accuracy if self.spec.recipe.get("balance") else metrics.accuracy
            return accuracy(known.probs, known.labels)
        return -metrics.nll(known.probs, known.labels)

    def pictures(self, selection: str, role: str) -> dict[str, np.ndarray]:
        """uint8 test images at the extremes: `trusted` of an OOD set; `aleatoric` and `epistemic` of the ID set."""
        return self.store.arrays(self.spec.evaluations[Selection(selection)][Role(role)], PICTURES_FILE)

    def texts(self, role: str) -> list[str]:
        """The start of each text of a test set, in the order of its predictions. It is empty for other samples."""
        stored = self.store.samples(self.spec.data).get(f"texts/{role}")
        return [] if stored is None else stored.tobytes().decode().split("\n")

    def training_pictures(self) -> dict[str, np.ndarray]:
        """`outliers` that it trained on, and `ordinary` samples of its GAN."""
        stored = (self.store.arrays(each, PICTURES_FILE) for each in (self.spec.model.fit, *self.spec.generators[:1]))
        return {name: images for each in stored for name, images in each.items()}

    @cached_property
    def fit(self) -> dict[str, Any]:
        """The fit's record, with its `history` by epoch and the `chosen` epochs."""
        return self.store.record(self.spec.model.fit)

    @property
    def provenance(self) -> dict[str, Any]:
        return self.fit["provenance"] if self.status == Status.DONE else {}

    @cached_property
    def networks(self) -> list[dict[str, Any]]:
        """The records of the trained networks that this run uses."""
        addresses = dict.fromkeys(model.fit for model in self.spec.model.lineage() if not model.parents)
        return [self.store.record(address) for address in addresses]

    @cached_property
    def optimism(self) -> float:
        """What to add to its validation NLL, for the calibrators that were fitted on those very samples."""
        addresses = dict.fromkeys(model.fit for model in self.spec.model.lineage())
        return sum(self.store.record(address).get("optimism", 0.0) for address in addresses)

    @cached_property
    def seconds(self) -> dict[str, float]:
        """Time spent on its networks, on deriving from them, and (as `gan`) on making its OOD training samples."""
        derived = dict.fromkeys(model.fit for model in self.spec.model.lineage() if model.parents)
        return {
            "networks": sum(record["seconds"] for record in self.networks),
            "deriving": sum(self.store.record(address)["seconds"] for address in derived),
            "gan": sum(self.store.record(address)["seconds"] for address in self.spec.generators),
        }

    @cached_property
    def timing(self) -> dict[str, Any] | None:
        """Only a row's first finished seed is timed."""
        count = timing_count(self.store, self.spec.model.key)
        last = timing_address(self.spec.model.key, count - 1)
        return self.store.record(last) if count and self.store.is_intact(last) else None

    @cached_property
    def notes(self) -> list[str]:
        """What its methods had to say while they were fitted and evaluated."""
        addresses = [*(model.fit for model in self.spec.model.lineage()), *self.evaluations]
        return list(dict.fromkeys(note for each in addresses for note in self.store.record(each).get("notes", ())))

    @cached_property
    def measurements(self) -> Sequence[Measurement]:
        """Every test metric. Those of a run that is not done are NaN, so that it is seen to be absent."""
        return self.measure()

    def measure(self) -> list[Measurement]:
        """Fills the memo. Threads call this, since Python 3.11 runs a cached property in one at a time."""
        every = []
        for selection in self.spec.evaluations:
            memo, key = (self.memo, self.memo_key(selection)) if self.status == Status.DONE else ({}, "")
            if key not in memo:
                memo[key] = [astuple(each)[1:] for each in self._measure(selection)]
            every += [Measurement(selection, Flag(flag), *fields) for flag, *fields in memo[key]]
        return every

    def memo_key(self, selection: Selection) -> str:
        """Selections that chose the same weights have the same files."""
        files = [
            {role: self.store.record(each)["files"][PREDICTIONS_FILE] for role, each in sets.items()}
            for sets in (self.spec.evaluations[selection], self.spec.second_fit.get(selection, {}))
        ]
        code = measuring_code(*map(type, self.metrics.values()))
        return digest(files, self.data.groups, bool(self.spec.sweep_of), self._shifted, code)

    def fault(self, selection: str) -> Flag:
        """What its validation predictions show to be wrong with it, if anything."""
        return collapse_of(self.predictions(selection, Role.VAL)) or gravest(self._score_faults(selection).values())

    def verdict_fault(self, selection: str) -> Flag:
        """The fault, if any, of the value that the verdict unknown goes by. That need not be its score."""
        return gravest(self._score_faults(selection, of_verdict=True).values())

    def _score_faults(self, selection: str, *, of_verdict: bool = False) -> dict[str, Flag]:
        """By the OOD set whose set-aside part shows the fault. What concerns every set is under the empty name."""

        def read(address: Address) -> Predictions:
            made = load_predictions(self.store, address)
            return replace(made, score=unknown_score(made)) if of_verdict else made

        own, second = self.spec.evaluations[Selection(selection)], self.spec.second_fit.get(Selection(selection), {})
        if Role.VAL not in own:
            return {}
        val, unknown = read(own[Role.VAL]), [role for role in own if role.stage == Role.VAL and role.is_ood]
        faults = {role.aside_from: score_fault(val, read(own[role])) for role in unknown}
        general = faults.get("", Flag.NONE) if unknown else score_fault(val, None)
        held_out = (score_fault(read(second[Role.VAL]), read(each)) for role, each in second.items() if role.is_ood)
        return faults | {"": gravest([general, *held_out])}

    @cached_property
    def _shifted(self) -> dict[Role, str]:
        """The fingerprints of its shifted sets. A folder of them may have changed since it was evaluated."""
        sets, known = next(iter(self.spec.evaluations.values()), {}), self.data.sets
        wanted = {role: known[role].fingerprint for role in sets if role.shift and role in known}
        if self.status != Status.DONE:
            return wanted
        return {role: each for role, each in wanted.items() if self.store.record(sets[role])["spec"]["images"] == each}

    def _measure(self, selection: Selection) -> Iterator[Measurement]:
        done = self.status == Status.DONE
        test = self.predictions(selection) if done else None
        collapse = collapse_of(test) if test else Flag.NONE
        faults = self._score_faults(selection) if done else {}

        def measured(known: Predictions | None, ood_set: str = "", shift: str = "") -> Iterator[Measurement]:
            unknown = [self.predictions(selection, Role.ood_test(ood_set))] if known and ood_set else []
            # Without OOD test sets, only the lines of the ID set can carry a score's fault.
            concerned = ("", ood_set) if ood_set or not self.data.ood_sets else ()
            flag = collapse or gravest(fault for name, fault in faults.items() if name in concerned)
            for name, metric in self.metrics.items():
                is_wanted = metric.needs_ood == bool(ood_set) and (not self.spec.sweep_of or name in _OF_SWEEPS)
                if is_wanted and all(getattr(known, each, None) is not None for each in metric.needs):
                    value, failure = _computed(metric, known, *unknown) if known else (np.nan, "")
                    own = Flag.METRIC_FAILED if failure else flag
                    yield Measurement(selection, own, ood_set, name, value, failure or str(flag) or self.reason, shift)

        yield from measured(test)
        by_set = {name: list(measured(test, name)) for name in self.data.ood_sets}
        yield from itertools.chain(*by_set.values())
        for group, members in self.data.groups.items():
            for same in zip(*(by_set[name] for name in members), strict=True):
                worst = min(same, key=lambda each: list(Flag).index(each.flag))
                yield replace(worst, ood_set=group, value=statistics.fmean(each.value for each in same))
        for role in self._shifted:
            yield from measured(self.predictions(selection, role) if done else None, shift=role.shift)


def _computed(metric: Metric, *sets: Predictions) -> tuple[float, str]:
    """A user's faulty metric costs its own values alone."""
    try:
        return float(metric.compute(*map(_read_only, sets))), ""
    except (Exception, SystemExit) as error:
        return np.nan, f"{Flag.METRIC_FAILED}: {describe_failure(error, Path(inspect.getfile(type(metric))))}"


def _read_only(predictions: Predictions) -> Predictions:
    """The next metric gets the same arrays."""
    for array in (each for each in vars(predictions).values() if each is not None):
        array.flags.writeable = False
    return predictions


AnyRun = Run | CsvRun
