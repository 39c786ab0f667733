"""Scores new samples with an exported model."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.common.errors import BenchError, first_line
from bench.common.files import expanded
from bench.common.words import listed, some
from bench.data.kinds import Sample
from bench.plugins.registry import Plugins, Registry
from bench.shipping.bound import Bound
from bench.shipping.drift import Drift, DriftWatch
from bench.shipping.errors import Errors, ErrorWatch
from bench.shipping.package import INFO, INPUT, PROBE, VALIDATION, read_package
from bench.shipping.runtime import Answer, Runtime, answer, differing, limits_of
from bench.shipping.verdicts import VERDICTS
from bench.training.batches import PREDICTION_BATCH
from bench.training.devices import batch_that_fits, devices_named, exact, exercise, lacks_room
from bench.training.predict import sample_seed
from bench.training.seeding import seeded


class VoidBound(UserWarning):
    """A model's card states a bound on its errors that does not hold."""


class Classifier:
    """An exported model. `bench.load_model` makes one."""

    @torch.inference_mode(False)
    @exact(torch.device("cpu"))
    def __init__(self, folder: Path, registry: Registry, device: str, model: Any = None) -> None:
        self._info, groups = read_package(folder)
        if self._info.void_bound:
            warnings.warn(f"{folder}: {self._info.void_bound}", VoidBound, stacklevel=5)
        self._device, spec, self._validation = torch.device(device), self._info.model, groups.get(VALIDATION)
        if self._info.kind.needs_model:
            from bench.shipping import live

            with seeded(0), exact(self._device):
                given, registry = live.restored(model, self._info, groups, registry, self._device)
            self._read = partial(live.samples_in, model=given, kind=self._info.kind)
        elif model is not None:
            raise BenchError(f"the model in {folder} has its own network. Load it without one.")
        loaded = registry.of_models
        changed = {key[1] for key, code in spec.plugins().items() if key in loaded and loaded[key].code != code}
        with self._on_device():
            exercise(self._device)
        try:
            self._runtime = Runtime.of(spec, self._info.kind, groups, registry, self._device)
            if not self._info.kind.needs_model:
                self._read = partial(self._info.kind.ready(groups.get(INPUT, {}), self._device), shape=self._info.shape)
            probe = dict(groups[PROBE])
            self._stored_shape = probe["pixels"].shape[1:]
            x = self._info.kind.batch(probe.pop("pixels").to(self._device))
            with exact(self._device):
                same = not changed or not differing(self._runtime.outputs(x), probe)
        except (KeyError, TypeError, RuntimeError) as error:
            if lacks_room(error):
                raise self._device_error(error) from None
            if not changed:
                raise BenchError(f"the weights in {folder} do not fit its model.json. Export the model anew.") from None
            same = False
        thresholds = self._info.thresholds
        if lacking := {thresholds.unknown_by, thresholds.ambiguous_by} - {*groups[PROBE], "one_minus_max"}:
            raise BenchError(f"{folder / INFO} names `{min(lacking)}`, which its method lacks. Undo that edit.")
        if not same:
            raise BenchError(
                f"the code of {listed(sorted(changed))} has changed since {folder} was exported, and no longer gives "
                "its values. Restore that code, or run and export again."
            )

    def __repr__(self) -> str:
        bound = f", with at most {self.bound.max_error:g} of its reliable answers wrong" if self.bound else ""
        return f"<Classifier {self._info.row} for {some(self.classes)}{bound}>"

    @property
    def classes(self) -> list[str]:
        return list(self._info.classes)

    @property
    def bound(self) -> Bound | None:
        """The bound on the errors of its reliable answers, if one holds."""
        return self._info.bound

    @property
    def columns(self) -> list[str] | None:
        """Those that a model of a table takes, in their order. None for any other model."""
        return [each.name for each in getattr(self._info.kind, "inputs", ())] or None

    def predict(self, images: Any, *, on_skip: Callable[[str], None] = warnings.warn) -> list[Answer]:
        """An answer for each file, Pillow image or uint8 array, and for each readable image under a folder.

        A model of a table takes files, DataFrames, dicts and arrays. One of texts takes strings, and a file's Path.
        One from `bench.evaluate` takes any set of samples that that does.
        """
        return list(self.stream(images, on_skip=on_skip))

    def stream(self, images: Any, *, on_skip: Callable[[str], None] = warnings.warn) -> Iterator[Answer]:
        """As `predict`, but it reads a batch at a time, and keeps nothing."""
        read = self._read(images, warn=on_skip)
        # Random draws follow a sample's place in its batch, so there each goes alone, under a seed of its own.
        alone = self._runtime.model.stochastic
        while True:
            # Reading may already run a model that was given in memory.
            with torch.inference_mode(False), exact(self._device):
                size = 1 if alone else batch_that_fits(PREDICTION_BATCH, math.prod(self._info.shape[1:]), self._device)
                batch = list(islice(read, size))
            if not batch:
                return
            for name in (each.name for each in batch if each.values.shape != self._stored_shape):
                raise BenchError(f"{name} does not fit. This model takes {self._info.kind.describe(self._info.shape)}.")
            with self._on_device(), seeded(sample_seed(self._info.prediction_seed, batch[0].values) if alone else 0):
                answers = list(self._answers(batch))
            yield from answers

    def drift(self, answers: Iterable[Answer]) -> Drift:
        """Compares answers with those on the validation data. Its `warning` is empty unless they differ clearly."""
        if not (watch := self._watch()):
            raise BenchError("this export has no validation scores to compare with. Export the model anew.")
        for each in answers:
            watch.add(each)
        return watch.result()

    def errors(self, answers: Iterable[Answer]) -> Errors:
        """How often the reliable answers are wrong, by the labels that their table had."""
        watch = ErrorWatch(self.classes, self.bound)
        for each in answers:
            watch.add(each)
        if not (found := watch.result()):
            raise BenchError("these answers have no labels to compare with. Predict a table with the target column.")
        return found

    def _watch(self) -> DriftWatch | None:
        return DriftWatch(self._validation, self._info.thresholds, self._info.kind.noun) if self._validation else None

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with torch.inference_mode(False), exact(self._device):
                yield
        except (RuntimeError, AssertionError) as error:
            if self._device.type == "cpu":
                raise
            raise self._device_error(error) from None

    def _device_error(self, error: Exception) -> BenchError:
        return BenchError(f"the model cannot run on {self._device} ({first_line(error)}). Use --device cpu.")

    @torch.no_grad()
    def _answers(self, samples: Sequence[Sample]) -> Iterator[Answer]:
        stored = torch.from_numpy(np.stack([each.values for each in samples]))
        info, x = self._info, self._info.kind.batch(stored.to(self._device))
        made = answer(self._runtime, x, info.kind, limits_of(info.thresholds).to(self._device), info.thresholds)
        values = {name: each.tolist() for name, each in made.items()}
        for row, (file, _, cells) in enumerate(samples):
            own = {name: each[row] for name, each in values.items()}
            probs = tuple(own["probs"])
            yield Answer(
                file,
                info.classes[probs.index(max(probs))],
                max(probs),
                own.get("aleatoric"),
                own.get("epistemic"),
                own["score"],
                VERDICTS[own["verdict"]],
                probs,
                tuple(compress(info.classes, own["sets"])) if "sets" in own else None,
                *map(cells.get, ("id", "label", "group", "text", "reason")),
            )


def load_model(folder: str | Path, model: Any = None, *, plugins: Plugins = None, device: str = "cpu") -> Classifier:
    """An exported model. No code from its folder is run.

    `plugins` has your own method's file or class, and `model` the module or estimator that `bench.evaluate` was given.
    """
    # From inside the model's folder, ./methods would be the model's own.
    look_here = not (Path.cwd() / "methods").is_relative_to(path := expanded(folder))
    return Classifier(path, Registry.having(plugins, look_here=look_here), devices_named(str(device))[0], model)
