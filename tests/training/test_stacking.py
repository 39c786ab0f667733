"""A stack gives each member what it would get alone."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import bench
from bench.common.hashing import derive_seed
from bench.nets.gan import Generator
from bench.nets.lenet import LeNet
from bench.nets.pooled import Pooled
from bench.training import ood
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.recipe import Recipe
from bench.training.stacking import fit_together
from bench.training.trainer import Trainer
from bench.workflows.authoring.toy_fit import FirstEpoch
from tests.support import method_source, run, shipped, stored, write


def noise(count, seed):
    random = torch.Generator().manual_seed(seed)
    return DeviceSamples(torch.rand(count, 32, 32, 1, generator=random).double(), torch.arange(count) % 3)


def lenet(extra, dropout):
    return LeNet((1, 32, 32), 3 + extra, dropout).double()


def normalised(extra, dropout):
    body = nn.Sequential(nn.Conv2d(1, 2, 8, 8, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten())
    return Pooled(body, nn.Linear(32, 3 + extra), dropout).double()


def trainers(method, build=lenet, outliers=None, **recipe):
    data, outliers = TrainingData(noise(21, 0), noise(9, 1), noise(9, 2)), outliers or ood.stored(noise(10, 3))
    recipe, outliers = Recipe(epochs=3, batch_size=8, **recipe), None if method.ood == "none" else outliers
    return [Trainer.for_new_net(method, build, recipe, data, outliers, partial(derive_seed, n, 0)) for n in range(3)]


def assert_same(together, alone):
    for ours, theirs in zip(together, alone, strict=True):
        assert ours.chosen == theirs.chosen
        torch.testing.assert_close(ours.history, theirs.history, rtol=1e-7, atol=1e-9)
        torch.testing.assert_close(ours.weights, theirs.weights, rtol=1e-6, atol=1e-9)


def generated():
    source = ood.generated(Generator(1, 3, 1).double(), torch.arange(3), 8.0)

    def batches(draws, sizes):
        return source.batches(draws | {"latents": draws["latents"].double()}, sizes)

    return ood.OodSource(source.draw, batches)


class Clipped(type(shipped("ae_dnn"))):
    grad_clip = 0.05


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (shipped("edl"), {}),
        (shipped("pn"), {"flip": True, "crop": True}),
        (shipped("pn"), {"resized_crop": True, "pad": 2}),
        (shipped("pn"), {"outliers": generated()}),
        (Clipped(), {"optimizer": "sgd", "schedule": "cosine", "lr": 0.1}),
        (shipped("ordinary"), {"build": normalised, "optimizer": "adamw"}),
    ],
)
def test_in_float64_a_stack_equals_the_separate_fits(method, options):
    alone = [each.fit() for each in trainers(method, **options)]
    assert_same(fit_together(dict.fromkeys(trainers(method, **options))), alone)
    assert len({each.history[-1]["val_nll"] for each in alone}) == 3


def test_checkpoints_pass_between_stacks_and_separate_fits_even_at_different_epochs():
    method, checkpoints = shipped("ordinary"), [FirstEpoch(), None, FirstEpoch()]
    whole = fit_together(dict(zip(trainers(method), checkpoints, strict=True)))
    assert_same([trainers(method)[2].fit(checkpoint=copy.deepcopy(checkpoints[2]))], whole[2:])
    assert_same(fit_together(dict(zip(trainers(method), checkpoints, strict=True))), whole)


class Mixing(type(shipped("ordinary"))):
    def loss(self, net, batch):
        return np.random.rand() * super().loss(net, batch)


class Replacing(type(shipped("ordinary"))):
    def adapt(self, net):
        net.register_buffer("seen", torch.zeros(()))
        return net

    def loss(self, net, batch):
        net.seen = net.seen + 1
        return super().loss(net, batch)


@pytest.mark.parametrize(
    ("method", "cause"), [(shipped("dropout"), "random"), (Mixing(), "random"), (Replacing(), "replaces a buffer")]
)
def test_what_a_stack_would_get_wrong_is_refused(method, cause):
    with pytest.raises(bench.BenchError, match=cause):
        fit_together(dict.fromkeys(trainers(method)))


def test_a_run_stacks_what_it_can_and_stores_the_same_results(capsys):
    write("methods/reader.py", method_source("reader", loss="cross_entropy(net(batch.x), batch.y) + batch.y[0].item()"))
    options = {"methods": "ordinary,reader", "seeds": 2, "backbone": "mlp"}
    alone, together = run(out="alone", **options), run(stack=4, quiet=False, **options)
    assert "train reader on digits, seed 1" in capsys.readouterr().out
    assert stored("out", "fits").keys() == stored("alone", "fits").keys()
    stacks = {(each.spec.row, each.fit["provenance"].get("stack")) for each in together.runs}
    assert stacks == {("ordinary", 2), ("reader", None)}
    for ours, theirs in zip(together.runs, alone.runs, strict=True):
        np.testing.assert_allclose(ours.predictions("id-only").probs, theirs.predictions("id-only").probs, atol=1e-4)
