"""The methods that change the loss, the learning rate or the layers of one network."""

import math
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import beta
from torch import nn
from torch.distributions import Beta

from bench import Batch, FitData
from bench.nets.pooled import Pooled
from tests.sources.recorded import against
from tests.support import head_only, shipped, vectors

OPENOOD = "Jingkang50/OpenOOD"
BASELINES = "google/uncertainty-baselines"
LABELS = torch.tensor([0, 1, 2, 2, 1, 0, 0, 0])
STEPS = 80


def normal(seed, *shape):
    return torch.tensor(np.random.RandomState(seed).randn(*shape), dtype=torch.float32)


def images(seed):
    return normal(seed, len(LABELS), 2, 1, 1)


def network(seed=0):
    """Its batch norm shows whether two kinds of images share a pass."""
    body = nn.Sequential(nn.Flatten(), nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh())
    net = Pooled(body, nn.Linear(4, 3), 0.0)
    nn.utils.vector_to_parameters(normal(seed, 31), net.parameters())
    return net


def loss_and_gradient(method, net, **batch):
    loss = method.loss(net.train(), Batch(images(1), LABELS, 2 + images(2), **batch))
    return {"loss": loss, "gradient": torch.autograd.grad(loss, net.body[1].weight)[0]}


def predicted(method, net):
    return method.predict(net.eval(), images(3)[:3])


@against("label-smoothing", BASELINES)
def label_smoothing():
    return loss_and_gradient(shipped("label_smoothing"), network())


@against("focal", "torrvision/focal_calibration")
def focal():
    values = loss_and_gradient(shipped("focal"), network())
    for gamma in (2, 3):
        found = loss_and_gradient(shipped("focal", gamma=gamma, sample_dependent=True), network())
        values |= {f"{name}: FLSD-5{gamma}": each for name, each in found.items()}
    return values


@against("logit-norm", "hongxin001/logitnorm_ood", OPENOOD)
def logit_norm():
    return loss_and_gradient(shipped("logit_norm"), network())


def mixing_share(a, b):
    """A fixed quantile stands in for the draw, so that the share still depends on α."""
    return beta.ppf(0.7, float(a), float(b))


def mixed_loss(method, net):
    with patch.object(
        Beta, "sample", lambda self: torch.tensor(mixing_share(self.concentration1, self.concentration0))
    ):
        return loss_and_gradient(method, net)


@against("mixup", "facebookresearch/mixup-cifar10", OPENOOD)
def mixup(**settings):
    return mixed_loss(shipped("mixup", **settings), network())


@against("regmixup", "FrancescoPinto/RegMixup", OPENOOD)
def regmixup(**settings):
    method = shipped("regmixup", **settings)
    score = predicted(method, network()).score
    # OpenOOD's score is the confidence.
    return mixed_loss(method, network()) | {"score": 1 - score if settings else score}


@against("outlier-exposure", "hendrycks/outlier-exposure")
def outlier_exposure():
    return outlier_exposure_loss() | {"score": predicted(shipped("outlier_exposure"), network()).score - 1}


@against("outlier-exposure", OPENOOD)
def outlier_exposure_loss():
    return loss_and_gradient(shipped("outlier_exposure"), network())


def confident_network():
    """Its energies lie on both sides of the authors' margins."""
    net = network()
    net.head.weight.data *= 12
    return net


@against("energy-bounded", "wetliu/energy_ood")
def energy_bounded(**settings):
    method = shipped("energy_bounded", **settings)
    return loss_and_gradient(method, confident_network()) | {"score": predicted(method, confident_network()).score}


def weights_at(step):
    """A path that drifts, so that the running mean is not the final one."""
    return normal(0, 31) + 0.02 * step * normal(4, 31) + 0.2 * normal(100 + step, 31)


@torch.no_grad()
def after_the_path(method):
    net, data = method.adapt(network()), vectors(images(1).flatten(1))
    for step in range(1, STEPS + 1):
        nn.utils.vector_to_parameters(weights_at(step), net.parameters())
        method.after_step(net, Batch(images(1), LABELS, step=step, steps=STEPS))
    method.finish(net.eval(), FitData(data, data, None))
    return net


@against("swa", "timgaripov/swa")
def swa():
    net = after_the_path(method := shipped("swa"))
    return {
        "fitted state: weights": net.head.weight,
        "fitted state: batch norm": torch.stack([net.body[2].running_mean, net.body[2].running_var]),
        "probabilities": predicted(method, net).probs,
    }


@against("swag", "wjmaddox/swa_gaussian")
def swag():
    # Each member draws z₂ and then z₁, each from the next seed.
    seeds = iter(range(1000, 2000))
    with patch("torch.randn_like", lambda like: normal(next(seeds), len(like))):
        net = after_the_path(method := shipped("swag"))
    return {
        "fitted state: mean": net.head.weight,
        "fitted state: first member": net.members[0, :12],
        "probabilities": predicted(method, net).probs,
    }


@against("snapshot-ensemble", "gaohuang/SnapshotEnsemble")
def snapshot_ensemble(**settings):
    """Ten epochs of two steps at a usual rate of 0.1. Their cosine was given the step counted from 0, as ours is."""
    method, rates = shipped("snapshot_ensemble", **settings), []
    net = method.adapt(network().requires_grad_(False))
    for step in range(1, 21):
        batch = Batch(images(1), LABELS, step=step, steps=20)
        rates.append(0.1 * method.rate_factor(batch))
        net.body[1].weight.fill_(step / 2)
        method.after_step(net, batch)
    return {"learning rate": rates, "fitted state: epochs of the snapshots": net.members[:, 0]}


def batch_ensemble():
    """A convolution and a linear layer. The shared biases are zero, so that c is a member's whole bias."""
    method, conv, head = shipped("batch_ensemble"), nn.Conv2d(2, 3, 2), nn.Linear(3, 3)
    seeds = iter(range(10, 14))
    with patch("torch.randn", lambda *shape: normal(next(seeds), *shape)):
        net = method.adapt(Pooled(nn.Sequential(conv, nn.Tanh(), nn.Flatten()), head, 0.0))
    for seed, layer in ((20, conv), (30, head)):
        layer.weight.data, layer.bias.data = normal(seed, *layer.weight.shape), torch.zeros(3)
        layer.c.change.data = normal(seed + 1, *layer.c.change.shape)
    return method, net, normal(1, len(LABELS), 2, 2, 2)


@against("batch-ensemble", "google/edward2")
def batch_ensemble_layers():
    method, net, x = batch_ensemble()
    return {"probabilities": method.predict(net.eval(), x[:3]).probs}


@against("batch-ensemble", BASELINES)
def batch_ensemble_step():
    method, net, x = batch_ensemble()
    # They give each image to every member.
    loss = method.loss(net, Batch(*(each.repeat_interleave(4, 0) for each in (x, LABELS))))
    loss.backward()
    conv = net.body[0]
    gradients = {f"gradient: {name}": getattr(conv, name).change.grad.flatten(1) for name in "rsc"}
    return {"loss": loss, "gradient: W": net.head.weight.grad} | gradients


@against("vbll", "VectorInstitute/vbll")
def vbll():
    """Their S and τ are at the minimum of their loss for this W, where L-BFGS took them."""
    method, x = shipped("vbll"), images(1).requires_grad_()
    net = method.adapt(head_only(normal(0, 3, 2)).net).train().requires_grad_()
    for _ in range(400):
        loss = method.loss(net, Batch(x, LABELS, train_size=40))
    loss.backward()
    net.noise = normal(5, 20, 1, 3)
    return {
        # Their divergence leaves out its constant, −½ for each weight.
        "loss": loss + 6 / 2 / 40,
        "gradient: means": net.head.weight.grad,
        "gradient: features": x.grad.flatten(1),
        "fitted state: variances": 1 / net.precision,
        "probabilities": predicted(method, net).probs,
    }


def posterior_network_with(**settings):
    """Without the one that each class's count starts from."""
    method = shipped("posterior_network", **settings)
    net = method.adapt(head_only(torch.zeros(3, 2)).net)
    projection, _, flows = net.head
    projection.weight.data = normal(0, 6, 2) / 4
    for seed, each in enumerate((flows.centres, flows.widths, flows.strengths), start=10):
        each.data = normal(seed, *each.shape) / 2
    method.after_step(net, Batch(images(1).repeat(1000, 1, 1, 1), LABELS.repeat(1000)))
    net.class_sizes -= 1
    return method, net.train()


@against("posterior-network", "sharpenb/Posterior-Network")
def posterior_network():
    method, net = posterior_network_with()
    batch, prediction = Batch(images(1), LABELS), predicted(method, net)
    # Their loss has the entropy itself, where ours has the divergence from the flat Dirichlet.
    loss = method.loss(net.train(), batch) + method.entropy_weight * math.lgamma(3)
    plain, same_net = posterior_network_with(entropy_weight=0.0)
    return {
        "loss": loss,
        "loss: entropy term": loss - plain.loss(same_net, batch),
        "gradient": torch.autograd.grad(loss, net.head[0].weight)[0],
        "probabilities": prediction.probs,
        "score": 3 / prediction.score,
    }
