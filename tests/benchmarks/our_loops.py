"""The work of `baseline_loops`, done by the engine's own trainer and the shipped method files."""

import time
from functools import partial

import torch

from bench import Basis, Batch
from bench.common.hashing import derive_seed
from bench.nets.gan import GanTrainer, Generator
from bench.nets.lenet import LeNet
from bench.training import ood
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.models import DerivedModel, TrainedModel
from bench.training.recipe import Recipe
from bench.training.stacking import Stack
from bench.training.trainer import Trainer
from tests.benchmarks.workload import BATCH, CLASSES, DROPOUT, MEMBERS, PASSES
from tests.support import shipped


def _images(work, count):
    return DeviceSamples(*(torch.from_numpy(each).to(work.device) for each in work.images(count)))


def _model(work, name="ordinary"):
    method = shipped(name, **({"dropout": DROPOUT, "passes": PASSES} if name == "dropout" else {}))
    return TrainedModel(
        method, LeNet((3, 32, 32), CLASSES + method.extra_outputs, method.dropout).to(work.device).eval()
    )


def _trainer(model, data=None, outliers=None):
    return Trainer(model.method, model.net, Recipe(), data, outliers, partial(derive_seed, 0, 0))


def _batch(work):
    images = _images(work, BATCH)
    return next(images.batches()), images.labels


def epoch(work, method, source, stack=0):
    data = TrainingData(_images(work, work.train), _images(work, work.val), _images(work, work.val))
    outliers = None
    if source == "av":
        outliers = ood.stored(_images(work, work.train))
    elif source == "gen":
        outliers = ood.generated(Generator(3, CLASSES, work.gan_width).to(work.device), data.train.labels, 8.0)
    trainers = [_trainer(_model(work, method), data, outliers) for _ in range(stack or 1)]

    def run():
        (Stack(trainers) if stack else trainers[0]).train_epoch(1)
        return [each.validate(1)["val_nll"] for each in trainers][-1]

    return run


def steps(work):
    trainer, (x, y) = _trainer(_model(work)), _batch(work)
    trainer.net.train()
    return lambda: [trainer.step(Batch(x, y)) for _ in range(work.steps)][-1]["train_loss"].item()


def _predictions(model, x, count):
    @torch.no_grad()
    def run():
        return [torch.special.entr(model.predict(x).probs).sum(1).mean().item() for _ in range(count)][-1]

    return run


def mc_dropout(work):
    return _predictions(_model(work, "dropout"), _batch(work)[0], 1)


def ensemble(work):
    members = [_model(work) for _ in range(MEMBERS)]
    return _predictions(DerivedModel(shipped("ensembles"), Basis(members, CLASSES)), _batch(work)[0], work.steps)


def gan_step(work):
    trainer, (x, y) = GanTrainer(3, CLASSES, work.gan_width, work.device), _batch(work)
    return lambda: trainer.step(x, y)[0].item()


def arithmetic_floor(work):
    """Returns the seconds that the FLOPs of `steps` would take at this device's rate for a large matrix product."""
    forward = [28 * 28 * 6 * 75, 10 * 10 * 16 * 150, 400 * 120, 120 * 84, 84 * CLASSES]
    # Each layer has a product for its output, its weights' gradient and, after the first, its input's gradient.
    flops, side = 2 * BATCH * work.steps * (3 * sum(forward) - forward[0]), 1024
    matrix = torch.rand(side, side, device=work.device)

    def run():
        products = round(flops / (2 * side**3)) or 1
        start = time.perf_counter()
        [matrix @ matrix for _ in range(products)][-1][0, 0].item()
        return (time.perf_counter() - start) * flops / (products * 2 * side**3)

    return run
