"""DUQ, DDU with its mixture, and SNGP, each with its defaults."""

import math

import numpy as np
import torch
from torch import nn

from bench import Batch, FitData, weights
from bench.nets.pooled import Pooled
from tests.sources.recorded import against
from tests.support import derived, head_only, scores, shipped, vectors

CLASSES, WIDTH = 3, 4
# What DUQ's authors divide CIFAR-10's pixels by.
STD = torch.tensor([0.2023, 0.1994, 0.2010]).view(3, 1, 1)


def normal(seed, *shape):
    return torch.from_numpy(np.random.RandomState(seed).randn(*shape)).float()


def body(gain=1.0):
    """Its convolutions stretch their inputs much more than their kernels' matrices do."""
    layers = [nn.Conv2d(3, 5, 3, 1, 1, bias=False), nn.BatchNorm2d(5), nn.ReLU()]
    layers += [nn.Conv2d(5, WIDTH, 3, 2, 1, bias=False), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for seed, conv in enumerate((layers[0], layers[3])):
        conv.weight.data = gain * (0.1 + 0.15 * normal(seed, *conv.weight.shape))
    return nn.Sequential(*layers)


def network(method, module):
    net = Pooled(module, nn.Linear(WIDTH, CLASSES), 0.0)
    net.head.load_state_dict({"weight": normal(2, CLASSES, WIDTH) / 3, "bias": torch.zeros(CLASSES)})
    net.input_shape = (3, 8, 8)
    return method.adapt(net)


def standard_batch():
    x = normal(3, 12, 3, 8, 8)
    return Batch(x / x.std((0, 2, 3), correction=0, keepdim=True), torch.arange(12) % CLASSES)


class Standardise(nn.Module):
    def forward(self, x):
        return x / STD


@against("duq", "y0ast/deterministic-uncertainty-quantification")
def duq():
    method, batch = shipped("duq"), standard_batch()
    net, batch = network(method, nn.Sequential(Standardise(), *body())), Batch(STD * batch.x, batch.y)
    net.head.embed[1].weight.data = normal(4, CLASSES * WIDTH, WIDTH) / 15
    net.head.sums.copy_(0.05 * net.head.counts * normal(5, CLASSES, WIDTH))
    start = net.head.sums.clone()
    (loss := method.loss(net, batch)).backward()
    with torch.no_grad():
        method.after_step(net, batch)
        return {
            "loss": loss,
            "gradient": net.body[1].weight.grad[0, 0],
            "fitted state: counts": net.head.counts[:, 0],
            "fitted state: change of the sums": net.head.sums - start,
            "score": (-method.predict(net.eval(), batch.x).score).exp(),
        }


def with_converged_vectors(method):
    """Each side draws its own first vectors, so the norms are compared after many steps of the power iteration."""
    net = network(method, body(gain=2.5))
    for _ in range(300):
        weights.power_iteration(net)
    return net


def cluster_features():
    labels = np.arange(6000) % CLASSES
    features = normal(6, 6000, WIDTH) @ normal(7, WIDTH, WIDTH) * (1 + torch.from_numpy(labels)[:, None] / 2)
    return features + 3 * normal(8, CLASSES, WIDTH)[labels], labels, 3 * normal(9, 8, WIDTH)


@against("ddu", "omegafragger/DDU")
def ddu():
    method, batch = shipped("ddu"), standard_batch()
    net = with_converged_vectors(method)
    (loss := method.loss(net, batch)).backward()
    features, labels, new = cluster_features()
    train, plain = vectors(features, labels), method.adapt(head_only(normal(2, CLASSES, WIDTH)).net)
    method.finish(plain, FitData(train, train, None))
    return {
        "loss": loss,
        "gradient": net.body[3].weight.grad[0, 0],
        "bounded weights": weights.bounded(net, method.bound)["body.3.weight"][0, 0],
        # They sum the classes' densities, where we take their mean.
        "score": math.log(CLASSES) - vectors(new).map(lambda x: method.predict(plain, x).score),
    }


@against("gmm", "omegafragger/DDU")
def gmm():
    features, labels, new = cluster_features()
    model = derived("gmm", head_only(normal(2, CLASSES, WIDTH)), vectors(features, labels))
    return {"fitted state: means": model.basis.state["means"], "score": math.log(CLASSES) - scores(model, vectors(new))}


def sngp_inputs():
    """Training and new features, and the random features' weights and phases with the output's weights."""
    return 8 * normal(10, 40, WIDTH), 20 * normal(11, 6, WIDTH), normal(12, WIDTH, 1024) / 20, normal(13, 1024)


@against("sngp", "google/uncertainty-baselines")
def sngp():
    method, (train, new, frequencies, phases) = shipped("sngp"), sngp_inputs()
    bounded = with_converged_vectors(method)
    with torch.no_grad():
        method.after_step(bounded, standard_batch())
    net = method.adapt(head_only(np.eye(CLASSES, WIDTH)).net)
    kernel, output = net.head
    kernel.frequencies, kernel.phases, output.weight.data = frequencies, phases, normal(14, CLASSES, 1024) / 8
    train = vectors(train, np.arange(40) % CLASSES)
    (loss := method.loss(net, Batch(next(train.batches()), train.labels))).backward()
    with torch.no_grad():
        method.finish(net, FitData(train, train, None))
        # Their value is for CIFAR-10's 50,000 images, and these are 40.
        net.usual_mean_field *= 50_000 / 40
        prediction = method.predict(net, new[:, :, None, None])
    return {
        "bounded weights": bounded.body[0].weight[0, 0],
        "loss": loss,
        "gradient": output.weight.grad[0, :6],
        "variance": prediction.epistemic,
        "probabilities": prediction.probs,
        "score": prediction.score,
    }


@against("sngp", "google/edward2")
def sngp_kernel():
    """The draws differ, but a million of them have the same spread, and each block is orthogonal."""
    frequencies = shipped("sngp").adapt(head_only(np.zeros((CLASSES, 640))).net).head[0].frequencies
    products = frequencies[:, :640].T @ frequencies[:, :640]
    return {
        "random features: spread": frequencies.std(),
        "random features: share": products.trace() / products.abs().sum(),
    }
