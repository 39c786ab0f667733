"""Scores new samples with an exported model."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench.common.errors import BenchError, first_line
from bench.common.words import listed
from bench.plugins.registry import Registry
from bench.results.bound import Bound
from bench.results.verdicts import VERDICTS
from bench.training.devices import exact, exercise, lacks_room
from bench.training.images import PREDICTION_BATCH, to_inputs
from bench.training.predict import sample_seed
from bench.workflows.exporting.answering import answer, limits_of
from bench.workflows.exporting.drift import Drift, DriftWatch
from bench.workflows.exporting.inputs import samples_in, stacked
from bench.workflows.exporting.package import PROBE, VALIDATION, read_package
from bench.workflows.exporting.runtime import Runtime, differing, seeded

Picture = str | os.PathLike[str] | Image.Image | np.ndarray


class VoidBound(UserWarning):
    """A model's card states a bound on its errors that does not hold."""


@dataclass(frozen=True)
class Answer:
    """What a model says of one image. A value that its method lacks is None."""

    file: str | None
    label: str
    probability: float
    aleatoric: float | None
    epistemic: float | None
    score: float
    verdict: str
    """reliable, ambiguous or unknown."""
    probs: tuple[float, ...]
    """In the order of `Classifier.classes`."""
    label_set: tuple[str, ...] | None = None
    """A conformal row's prediction set."""


class Classifier:
    """An exported model. `bench.load_model` makes one."""

    def __init__(self, folder: Path, plugins: Sequence[Path], device: str) -> None:
        self._info, groups = read_package(folder)
        if self._info.void_bound:
            warnings.warn(f"{folder}: {self._info.void_bound}", VoidBound, stacklevel=3)
        self._device, spec, self._validation = torch.device(device), self._info.model, groups.get(VALIDATION)
        # From inside the model's folder, ./methods would be the model's own.
        registry = Registry(plugins, look_here=not (Path.cwd() / "methods").is_relative_to(folder.resolve()))
        loaded = {*registry.methods, *registry.networks}
        changed = {name for key, name in spec.plugins().items() if name in loaded and not registry.is_current(key)}
        with self._on_device():
            exercise(self._device)
        try:
            self._runtime = Runtime.of(spec, groups, registry, self._device)
            probe = dict(groups[PROBE])
            x = to_inputs(probe.pop("pixels").to(self._device))
            with exact(self._device):
                same = not changed or not differing(self._runtime.outputs(x), probe)
        except (KeyError, TypeError, RuntimeError) as error:
            if lacks_room(error):
                raise self._device_error(error) from None
            if not changed:
                raise BenchError(f"the weights in {folder} do not fit its model.json. Export the model anew.") from None
            same = False
        if not same:
            raise BenchError(
                f"the code of {listed(sorted(changed))} has changed since {folder} was exported, and no longer gives "
                "its values. Restore that code, or run and export again."
            )

    @property
    def classes(self) -> list[str]:
        return list(self._info.classes)

    @property
    def bound(self) -> Bound | None:
        """The bound on the errors of its reliable answers, if one holds."""
        return self._info.bound

    @property
    def columns(self) -> list[str] | None:
        """Those that a model of vectors takes, in their order. None for a model of images."""
        return list(self._info.vectors.columns) if self._info.vectors else None

    def predict(
        self, images: Picture | Iterable[Picture], *, on_skip: Callable[[str], None] = warnings.warn
    ) -> list[Answer]:
        """An answer for each file, Pillow image or uint8 array, and for each readable image under a folder.

        A model of vectors takes files of them, DataFrames and N×D arrays.
        """
        return list(self.stream(images, on_skip=on_skip))

    def stream(
        self, images: Picture | Iterable[Picture], *, on_skip: Callable[[str], None] = warnings.warn
    ) -> Iterator[Answer]:
        """As `predict`, but it reads a batch at a time, and keeps nothing."""
        read = samples_in(images, self._info, on_skip)
        # Random draws follow an image's place in its batch, so there each image goes alone, under a seed of its own.
        alone = self._runtime.model.stochastic
        while batch := list(islice(read, 1 if alone else PREDICTION_BATCH)):
            with self._on_device(), seeded(sample_seed(self._info.prediction_seed, batch[0][1]) if alone else 0):
                answers = list(self._answers(*zip(*batch, strict=True)))
            yield from answers

    def drift(self, answers: Iterable[Answer]) -> Drift:
        """Compares answers with those on the validation data. Its `warning` is empty unless they differ clearly."""
        if not (watch := self._watch()):
            raise BenchError("this export has no validation scores to compare with. Export the model anew.")
        for each in answers:
            watch.add(each)
        return watch.result()

    def _watch(self) -> DriftWatch | None:
        return DriftWatch(self._validation, self._info.thresholds, self._info.noun) if self._validation else None

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with exact(self._device):
                yield
        except (RuntimeError, AssertionError) as error:
            if self._device.type == "cpu":
                raise
            raise self._device_error(error) from None

    def _device_error(self, error: Exception) -> BenchError:
        return BenchError(f"the model cannot run on {self._device} ({first_line(error)}). Use --device cpu.")

    @torch.no_grad()
    def _answers(self, files: Sequence[str | None], samples: Sequence[np.ndarray]) -> Iterator[Answer]:
        info, x = self._info, to_inputs(stacked(samples, self._info).to(self._device))
        made = answer(self._runtime, x, info.vectors, limits_of(info.thresholds).to(self._device), info.thresholds)
        values = {name: each.tolist() for name, each in made.items()}
        for row, file in enumerate(files):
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
            )
