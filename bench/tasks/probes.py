"""The tasks that try a device, and that time a few steps of one kind of work."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch

from bench.common.errors import BenchError
from bench.core.derived import FitData
from bench.core.method import Method
from bench.nets.gan import GanTrainer
from bench.tasks.context import Context
from bench.tasks.work import EncodeWork, GanWork, NetWork, Work
from bench.training import ood
from bench.training.batches import PREDICTION_BATCH, DeviceSamples, TrainingData, encode
from bench.training.devices import exercise
from bench.training.models import build_body
from bench.training.predict import predict_set, prediction_batch
from bench.training.recipe import Recipe
from bench.training.stacking import Stack
from bench.training.trainer import Trainer

# On a GPU, a few steps would mostly time an epoch's start.
_STEPS, _GPU_STEPS = 3, 30
# Images a step for the probe of a deep network, where a whole batch would take a CPU many seconds.
_FEW = 8


@dataclass(frozen=True)
class Probe:
    """Times untrained networks on noise, so it needs neither the data nor any earlier job."""

    address: str
    work: Work

    def run(self, context: Context) -> None:
        calls = calls_for(self.work, context)
        with context.writing(self.address) as draft:
            draft.record["rates"] = {activity: _median_seconds(call) / images for activity, call, images in calls}


Call = tuple[str, Callable[[], object], int]
"""An activity, a call that does it and waits for the device, and the images in that call."""


def calls_for(work: Work, context: Context) -> Iterator[Call]:
    if isinstance(work, NetWork):
        return _net_calls(work, context)
    return _gan_calls(work, context) if isinstance(work, GanWork) else _encoding(work, context)


def _net_calls(work: NetWork, context: Context) -> Iterator[Call]:
    model, method = work.model, context.loader().method(work.model)
    assert isinstance(method, Method)
    few = model.is_deep and context.device.type == "cpu"
    batch_size = min(work.batch_size, _FEW) if few else work.batch_size
    steps = _STEPS if context.device.type == "cpu" else _GPU_STEPS
    train = DeviceSamples.made_up(model.kind, model.shape, steps * batch_size, model.classes, context.device)
    checked = _FEW if few else PREDICTION_BATCH * (1 if steps == _STEPS else 16)
    val = DeviceSamples.made_up(model.kind, model.shape, checked, model.classes, context.device)
    outliers = None if method.ood == "none" else ood.stored(train)
    recipe, data = Recipe(batch_size=batch_size), TrainingData(train, val, None)
    build = context.loader().builder(model)
    trainer = Trainer.for_new_net(method, build, recipe, data, outliers, lambda *_: 0, context.accelerator)
    step: Call = "step", partial(trainer.train_epoch, 1), len(train)
    if work.stack > 1:
        # What cannot be stacked is trained one by one.
        with suppress(BenchError, RuntimeError):
            (stack := Stack([trainer] * work.stack)).train_epoch(1)
            step = "step", partial(stack.train_epoch, 1), work.stack * len(train)
    yield step
    yield "validate", partial(trainer.validate, 1), len(val)
    with torch.no_grad():
        method.finish(trainer.net, FitData(train, val, None))
    predict, size = partial(method.predict, trainer.net), prediction_batch(model, context.device)
    yield "predict", partial(predict_set, predict, val, model.classes, size), len(val)


def _gan_calls(work: GanWork, context: Context) -> Iterator[Call]:
    images = DeviceSamples.made_up("images", work.shape, work.batch_size, work.classes, context.device)
    trainer, x = GanTrainer(work.shape[0], work.classes, work.width, context.device), images.take(images.shuffled(0))
    yield "step", lambda: trainer.step(x, images.labels)[1].item(), len(images)
    source = ood.generated(trainer.generator, images.labels, 1.0)
    sizes = [PREDICTION_BATCH] * (1 if context.device.type == "cpu" else _GPU_STEPS)
    yield "generate", lambda: list(source(sizes, 0))[-1].sum().item(), sum(sizes)


def _encoding(work: EncodeWork, context: Context) -> Iterator[Call]:
    body = build_body(work.encoder, context.loader().network).to(context.device)
    # A few small images would mostly time Python.
    count = max(_FEW, (1 << 15) // work.encoder.shape[1] ** 2)
    images = DeviceSamples.made_up(work.encoder.kind, work.encoder.shape, count, 1, context.device)
    yield "encode", lambda: images.map(partial(encode, body)).sum().item(), len(images)


def _median_seconds(call: Callable[[], object]) -> float:
    """Of up to three calls after one to warm up, and of fewer where they are slow."""
    call()
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass(frozen=True)
class TryDevice:
    address: str

    def run(self, context: Context) -> None:
        with context.writing(self.address):
            exercise(context.device)
