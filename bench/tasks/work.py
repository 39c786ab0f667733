"""How much computation a job holds, for estimates of its time.

A `Probe` times each `kind` of work once. Until then, its `rough_rate` is a guess at the seconds for each sample.
"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from timeit import timeit

import torch

from bench.common.hashing import digest
from bench.core.derived import FitData
from bench.core.method import Method
from bench.nets.gan import GanTrainer
from bench.tasks.context import Context
from bench.training import ood
from bench.training.batches import PREDICTION_BATCH, DeviceSamples, TrainingData
from bench.training.fast_pass import FastPass, at_once
from bench.training.models import build_encoder
from bench.training.predict import predict_set, prediction_batch
from bench.training.recipe import Recipe
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.trainer import Trainer

# On a GPU, a few steps would mostly time an epoch's start.
_STEPS, _GPU_STEPS = 3, 30
# Samples a step for a deep network, where a whole batch would take a CPU many seconds.
_FEW = 8

Call = tuple[str, Callable[[], object], int]
"""An activity, a call that does it and waits for the device, and the samples in that call."""


@dataclass(frozen=True)
class NetWork:
    """Samples to put through a trained method: `activity` is step, validate or predict."""

    activity: str
    images: int
    model: ModelSpec
    batch_size: int
    passes: int = 1
    """Those of one prediction."""

    @property
    def kind(self) -> str:
        model = self.model
        return digest(model.method, model.params, model.backbone, model.shape, model.classes, self.batch_size)

    @property
    def is_deep(self) -> bool:
        return self.model.is_deep

    @property
    def rough_rate(self) -> float:
        forward = 2e-2 if self.is_deep else 3e-5
        if self.activity == "step":
            return 3.3 * forward * (1 if self.model.params.get("ood", "none") == "none" else 2)
        return forward + 6e-6 * (self.passes - 1) if self.activity == "predict" else forward

    def calls(self, context: Context) -> Iterator[Call]:
        model, method, on_cpu = self.model, context.loader().method(self.model), context.device.type == "cpu"
        assert isinstance(method, Method)
        batch_size, steps, checked = self.batch_size, _STEPS, PREDICTION_BATCH
        if not on_cpu:
            steps, checked = _GPU_STEPS, 16 * PREDICTION_BATCH
        elif self.is_deep:
            batch_size, checked = min(batch_size, _FEW), _FEW
        train = DeviceSamples.made_up(model.kind, model.shape, steps * batch_size, model.classes, context.device)
        val = DeviceSamples.made_up(model.kind, model.shape, checked, model.classes, context.device)
        outliers = None if method.ood == "none" else ood.stored(train)
        recipe, data = Recipe(batch_size=batch_size), TrainingData(train, val, None)
        build = context.loader().builder(model)
        trainer = Trainer.for_new_net(method, build, recipe, data, outliers, lambda *_: 0, context.accelerator)
        yield self.steps(trainer)
        yield "validate", partial(trainer.validate, 1), len(val)
        with torch.no_grad():
            method.finish(trainer.net, FitData(train, val, None))
        predict, size = partial(method.predict, trainer.net), prediction_batch(model, context.device)
        yield "predict", partial(predict_set, predict, val, model.classes, size), len(val)

    def steps(self, trainer: Trainer) -> Call:
        return "step", partial(trainer.train_epoch, 1), len(trainer.data.train)


@dataclass(frozen=True)
class GanWork:
    """Images to put through a GAN: `activity` is step or generate."""

    activity: str
    images: int
    shape: tuple[int, int, int]
    classes: int
    width: int
    batch_size: int
    is_deep = False

    @property
    def kind(self) -> str:
        return digest(self.shape, self.classes, self.width, self.batch_size)

    @property
    def rough_rate(self) -> float:
        return (20 + self.width**2) * (6e-6 if self.activity == "step" else 6e-7)

    def calls(self, context: Context) -> Iterator[Call]:
        images = DeviceSamples.made_up("images", self.shape, self.batch_size, self.classes, context.device)
        trainer = GanTrainer(self.shape[0], self.classes, self.width, context.device)
        x = images.take(images.shuffled(0))
        yield "step", lambda: trainer.step(x, images.labels)[1].item(), len(images)
        source = ood.generated(trainer.generator, images.labels, 1.0)
        sizes = [PREDICTION_BATCH] * (1 if context.device.type == "cpu" else _GPU_STEPS)
        yield "generate", lambda: list(source(sizes, 0))[-1].sum().item(), sum(sizes)


@dataclass(frozen=True)
class EncodeWork:
    """Samples to put through a frozen network."""

    activity: str
    images: int
    encoder: EncoderSpec
    is_deep = True

    @property
    def kind(self) -> str:
        return digest(self.encoder.weights)

    @property
    def rough_rate(self) -> float:
        return 1e-6 * self.encoder.shape[1] ** 2

    def calls(self, context: Context) -> Iterator[Call]:
        body = FastPass(build_encoder(self.encoder, context.loader().network).get_submodule("body").to(context.device))
        # A few small images would mostly time Python.
        count = max(_FEW, at_once(self.encoder.shape[1] ** 2)) if context.device.type == "cpu" else PREDICTION_BATCH
        samples = DeviceSamples.made_up(self.encoder.kind, self.encoder.shape, count, 1, context.device)
        yield "encode", lambda: samples.map(body).sum().item(), count


Work = NetWork | GanWork | EncodeWork


@dataclass(frozen=True)
class Probe:
    """Times untrained networks on noise, so it needs neither the data nor any earlier job."""

    address: str
    work: Work

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            calls = self.work.calls(context)
            draft.record["rates"] = {activity: _median_seconds(call) / count for activity, call, count in calls}


def _median_seconds(call: Callable[[], object]) -> float:
    """Of up to three calls after one to warm up, and of fewer where they are slow."""
    call()
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:
        times.append(timeit(call, number=1))
    return statistics.median(times)
