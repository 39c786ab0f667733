"""Classifiers of 8×8 grey digits, as people write them. Each test copies this file into its `backbones/`."""

from collections import namedtuple
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

from bench import Network

Both = namedtuple("Both", "logits aux_logits")


class Net(nn.Module):
    """`end` takes the module and its last feature maps."""

    def __init__(self, head, end, **others):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(1, 6, 3, 1, 1), nn.ReLU(), nn.Conv2d(6, 10, 3, 2, 1), nn.ReLU())
        self.fc, self.end = head, end
        for name, each in others.items():
            setattr(self, name, each)

    def forward(self, x):
        return self.end(self, self.trunk(x))


class Cosine(nn.Linear):
    def forward(self, features):
        return 8 * functional.linear(functional.normalize(features), functional.normalize(self.weight))


class Doubled(nn.Linear):
    def forward(self, features):
        return 2 * super().forward(features)


class Prototypes(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.centres, self.scale = nn.Parameter(torch.randn(10, classes)), nn.Parameter(torch.ones(()))

    def forward(self, features):
        return -self.scale * (features[:, :, None] - self.centres).square().sum(1)


def pool(maps):
    return maps.mean((2, 3))


def usual(net, maps):
    return net.fc(pool(maps))


def squeezed(net, maps):
    return net.fc(net.hidden(functional.adaptive_avg_pool2d(maps, 1).squeeze()))


def auxiliary(net, maps):
    aux = net.aux(pool(maps)) if net.training else None
    return Both(usual(net, maps), aux) if net.training else usual(net, maps)


def linear(end=usual, **others):
    return lambda k: Net(nn.Linear(10, k), end, **{name: make(k) for name, make in others.items()})


def two_names(k):
    net = Net(nn.Linear(10, k), lambda net, maps: net.classifier(pool(maps)))
    net.classifier = net.fc
    return net


def tied(k):
    net = Net(nn.Linear(10, k), lambda net, maps: net.fc(net.b(net.a(pool(maps)))), a=nn.Linear(10, 10))
    net.b = nn.Linear(10, 10)
    net.b.weight = net.a.weight
    return net


AFFINE = {
    "plain": linear(),
    "weight-norm": lambda k: Net(nn.utils.weight_norm(nn.Linear(10, k)), usual),
    "new-weight-norm": lambda k: Net(parametrizations.weight_norm(nn.Linear(10, k)), usual),
    "spectral-norm": lambda k: Net(nn.utils.spectral_norm(nn.Linear(10, k)), usual),
    "new-spectral-norm": lambda k: Net(parametrizations.spectral_norm(nn.Linear(10, k)), usual),
    "pruned": lambda k: Net(prune.l1_unstructured(nn.Linear(10, k), "weight", 0.3), usual),
    "subclass": lambda k: Net(Doubled(10, k), usual),
    "temperature": linear(lambda net, maps: usual(net, maps) / net.t, t=lambda _: nn.Parameter(torch.ones(1))),
    "norm-after": linear(lambda net, maps: net.norm(usual(net, maps)), norm=nn.BatchNorm1d),
    "conv-after-pool": lambda k: Net(nn.Conv2d(10, k, 1), lambda net, maps: net.fc(pool(maps)[..., None, None])),
    "conv-before-pool": lambda k: Net(nn.Conv2d(10, k, 1), lambda net, maps: pool(net.fc(maps))),
    "whole-conv": lambda k: Net(nn.Conv2d(10, k, 4), lambda net, maps: net.fc(maps).flatten(1)),
    "two-names": two_names,
    "tied": tied,
    "tuple": linear(lambda net, maps: (pool(maps), usual(net, maps))),
    "dict": linear(lambda net, maps: {"features": pool(maps), "out": usual(net, maps)}),
    "object": linear(lambda net, maps: SimpleNamespace(logits=usual(net, maps))),
    "auxiliary": linear(auxiliary, aux=lambda k: nn.Linear(10, k)),
    "late-auxiliary": linear(lambda net, maps: (usual(net, maps), net.aux(pool(maps))), aux=lambda k: nn.Linear(10, k)),
    "squeeze": linear(squeezed, hidden=lambda _: nn.Linear(10, 10)),
    "squeeze-and-norm": linear(squeezed, hidden=lambda _: nn.BatchNorm1d(10)),
    "asks-its-head": linear(lambda net, maps: net.fc(pool(maps).view(-1, net.fc.in_features))),
}
NOT_AFFINE = {"cosine": lambda k: Net(Cosine(10, k), usual), "prototypes": lambda k: Net(Prototypes(k), usual)}
NO_FEATURES = {
    "relu-after": lambda k: Net(nn.Conv2d(10, k, 1), lambda net, maps: pool(net.fc(maps).relu())),
    "two-heads": linear(lambda net, maps: usual(net, maps) + net.b(maps.amax((2, 3))), b=lambda k: nn.Linear(10, k)),
    "mirrored": linear(lambda net, maps: usual(net, maps) + usual(net, maps[:, :, :2])),
}
BATCH_DEPENDENT = {
    "batch-statistics": linear(
        lambda net, maps: usual(net, net.norm(maps)), norm=lambda _: nn.BatchNorm2d(10, track_running_stats=False)
    ),
    "centred-logits": linear(lambda net, maps: usual(net, maps) - usual(net, maps).mean(0)),
    "statistics-of-logits": linear(
        lambda net, maps: net.norm(usual(net, maps)), norm=lambda k: nn.BatchNorm1d(k, track_running_stats=False)
    ),
    "batch-mean": linear(lambda net, maps: usual(net, maps - maps.mean(0))),
    "dropout-on": linear(lambda net, maps: usual(net, functional.dropout(maps, 0.2))),
}
BUILDERS = AFFINE | NOT_AFFINE | NO_FEATURES | BATCH_DEPENDENT
BUILDERS |= {
    "auxiliary-and-squeeze": linear(squeezed, hidden=lambda _: nn.Identity(), aux=lambda k: nn.Linear(10, k)),
    "one-logit": lambda _: Net(nn.Linear(10, 1), lambda net, maps: usual(net, maps).squeeze(-1)),
    "log-softmax": linear(lambda net, maps: usual(net, maps).log_softmax(1)),
}
Pair = namedtuple("Pair", "side main")
# Each returns the logits of `fc` after those of another layer.
MAIN_LAST = {
    "aux-key": lambda other, main: {"aux": other, "y": main},
    "main-key": lambda other, main: {"side": other, "out": main},
    "nested": lambda other, main: {"aux": {"logits": other}, "y": [main]},
    "named-tuple": Pair,
    "attributes": lambda other, main: SimpleNamespace(side=other, output=main),
}


def two_outputs(wrap):
    return linear(lambda net, maps: wrap(net.b(pool(maps)), usual(net, maps)), b=lambda k: nn.Linear(10, k))


BUILDERS |= {kind: two_outputs(wrap) for kind, wrap in MAIN_LAST.items()}
BUILDERS |= {
    "aux-layer": linear(lambda net, maps: (net.aux(pool(maps)), usual(net, maps)), aux=lambda k: nn.Linear(10, k)),
    "unknown-keys": two_outputs(lambda other, main: {"left": other, "right": main}),
    "only-aux": linear(lambda net, maps: {"aux": usual(net, maps), "emb": pool(maps)}),
}
KIND = "plain"


class Odd(Network):
    name = "odd"
    image_size, mean, std = 8, (0.0,), (1.0,)

    def build(self, outputs):
        return BUILDERS[KIND](outputs)
