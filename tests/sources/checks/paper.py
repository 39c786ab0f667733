"""The rows of the AE-DNN paper, on a LeNet with made-up weights."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

from bench import Basis, Batch
from bench.nets.lenet import LeNet
from bench.training.models import TrainedModel
from tests.sources.recorded import against
from tests.support import shipped

PAPER = "hsljc/ae-dnn"
CLASSES = 10


def filled(net, seed=0):
    random = np.random.RandomState(seed)
    with torch.no_grad():
        for each in net.parameters():
            each.copy_(
                torch.tensor(random.randn(*each.shape) * (2 / each[0].numel()) ** 0.5 / (1 + (each.ndim == 1) * 9))
            )
    return net


def lenet(method, seed=0):
    return filled(LeNet((3, 32, 32), CLASSES + method.extra_outputs, method.dropout), seed).eval()


def batch():
    random = np.random.RandomState(1)
    x, x_ood = torch.tensor(random.rand(2, 3, 3, 32, 32), dtype=torch.float32)
    return Batch(x, torch.tensor([1, 4, 7]), 2 * x_ood - 1, epoch=3)


def logits():
    """For the sources that are given no network. Two lie beyond EDL's clamp."""
    z = torch.tensor(2 * np.random.RandomState(2).randn(6, CLASSES), dtype=torch.float32)
    z[0, 1], z[1, 0] = 11, -11
    return z.requires_grad_()


@contextmanager
def fixed_draws():
    """Dropout masks and Gaussian noise come from NumPy, in the order of the calls."""
    random = np.random.RandomState(3)

    def masked(x, rate, training, shape):
        return x * torch.tensor(random.rand(*shape) >= rate) / (1 - rate) if training else x

    def normal(*shape, **_):
        return torch.tensor(random.randn(*shape), dtype=torch.float32)

    units, channels = (
        lambda x, rate, training, _: masked(x, rate, training, x.shape),
        lambda x, rate, training, _: masked(x, rate, training, (*x.shape[:2], 1, 1)),
    )
    with patch.multiple("torch.nn.functional", dropout=units, dropout2d=channels), patch("torch.randn", normal):
        yield


def step(method, net, loss):
    """The gradient is the one that the optimiser gets, after any clipping."""
    loss.backward()
    if method.grad_clip:
        nn.utils.clip_grad_norm_(net.parameters(), method.grad_clip)
    return {"loss": loss, "gradient: first layer": net.conv1.bias.grad, "gradient: head": net.head.bias.grad}


def answers(prediction):
    return {"probabilities": prediction.probs[0], "score": prediction.score}


def softmax_answers(prediction):
    """Their score is −max p."""
    return answers(prediction.with_score(prediction.score - 1))


@against("ae-dnn", PAPER)
def ae_dnn(**settings):
    method = shipped("ae_dnn", **settings)
    net = lenet(method)
    prediction = method.predict(net, batch().x)
    return step(method, net, method.loss(net, batch())) | answers(prediction) | {"aleatoric": prediction.aleatoric}


@against("pn", PAPER)
def pn():
    method = shipped("pn")
    net = lenet(method)
    return step(method, net, method.loss(net, batch())) | answers(method.predict(net, batch().x))


@against("pn", "KaosEngineer/PriorNetworks")
def malinins_pn(**settings):
    method, z = shipped("pn", **settings), logits()
    loss = method.loss(nn.Identity(), Batch(z[3:], batch().y, z[:3].clamp(-5, 5))) / 100
    prediction = method.predict(nn.Identity(), z)
    return {
        "loss": loss,
        "gradient": torch.autograd.grad(loss, z)[0][2:4],
        "score": prediction.score,
        "aleatoric": prediction.aleatoric * np.log(CLASSES),
    }


@against("edl", PAPER)
def edl():
    """Their variance term divides by α₀, where ours divides by α₀ + 1. The difference is added to our loss."""
    method = shipped("edl")
    net = lenet(method)
    alpha = net(batch().x).exp() + 1
    strength = alpha.sum(1, keepdim=True)
    excess = (alpha * (strength - alpha) / strength**3 / (strength + 1)).sum(1).mean()
    return step(method, net, method.loss(net, batch()) + excess) | answers(method.predict(net, batch().x))


@against("edl", "muratsensoy/muratsensoy.github.io")
def sensoys_edl():
    """Their evidence is exp(z / 10), so they are given ten times our logits, at the end of the third epoch."""
    method, z = shipped("edl"), logits().double()
    loss = method.loss(nn.Identity(), Batch(z, torch.arange(6), epoch=3))
    return {"loss": loss, "gradient": torch.autograd.grad(loss, z)[0][:2] / 10}


@against("dropout", PAPER)
def dropout(**settings):
    method = shipped("dropout", **settings)
    net = lenet(method)
    # The rewritten layers draw their masks in another order.
    net.reference_layers = True
    with fixed_draws():
        values = step(method, net, method.loss(net.train(), batch()))
    with fixed_draws(), torch.no_grad():
        values |= softmax_answers(method.predict(net.eval(), batch().x))
    return values | {"score: for validation": method.validate(net, batch().x).score}


@against("dropout-off", PAPER)
def dropout_off():
    """Their script tests the network in the mode that validation left it in."""
    method = shipped("dropout_off")
    parent = shipped(method.of)
    return softmax_answers(method.predict(Basis([TrainedModel(parent, lenet(parent))], CLASSES), batch().x))


def members():
    parent = shipped("ordinary")
    return [TrainedModel(parent, lenet(parent, seed)) for seed in range(len(shipped("ensembles").parents()))]


@against("ensembles", PAPER)
def ensembles():
    return softmax_answers(shipped("ensembles").predict(Basis(members(), CLASSES), batch().x))


@against("ensembles", "google/uncertainty-baselines")
def baselines_ensemble():
    return {"probabilities": shipped("ensembles").predict(Basis(members(), CLASSES), batch().x).probs[:2]}
