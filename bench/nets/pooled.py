"""The plain backbones: a body with a head, ResNet-18, and the networks for vectors."""

import math

import torch
from torch import Tensor, nn

from bench.core.backbone import Backbone

_SMALL_IMAGES = 64
WIDTH, SKIP_WIDTH = 50, 64


class Pooled(Backbone):
    """A body, dropout, and the head."""

    def __init__(self, body: nn.Module, head: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.body, self.drop, self.head = body, nn.Dropout(dropout), head

    def features(self, x: Tensor) -> Tensor:
        return self.drop(self.body(x))

    def sample(self, x: Tensor, passes: int) -> Tensor:
        """The body has no dropout, so all passes share it."""
        pooled = self.body(x)
        with self._dropout_on():
            return self.head(self.drop(pooled.expand(passes, -1, -1)))


class ResNet18(Pooled):
    """ResNet-18 (He et al., 2016), from random weights. Up to 64×64 its stem is a 3×3 convolution without pooling."""

    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        from torchvision.models import resnet18

        body = resnet18()
        if max(shape[1:]) <= _SMALL_IMAGES:
            body.conv1, body.maxpool = nn.Conv2d(shape[0], 64, 3, 1, 1, bias=False), nn.Identity()
        else:
            body.conv1 = nn.Conv2d(shape[0], 64, 7, 2, 3, bias=False)
        nn.init.kaiming_normal_(body.conv1.weight, mode="fan_out", nonlinearity="relu")
        width, body.fc = body.fc.in_features, nn.Identity()
        super().__init__(body, nn.Linear(width, outputs), dropout)


class Mlp(Backbone):
    """Two hidden layers of 50 ReLU units, each followed by dropout."""

    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(math.prod(shape), WIDTH), nn.Linear(WIDTH, WIDTH)])
        self.drop = nn.Dropout(dropout)
        self.head = nn.Linear(WIDTH, outputs)

    def features(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        for layer in self.hidden:
            x = self.drop(layer(x).relu())
        return x


class SkipMlp(Backbone):
    """For vectors: the input beside a hidden layer of 64, so that a distance still sees what the classes ignore."""

    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden, self.drop = nn.Linear(math.prod(shape), SKIP_WIDTH), nn.Dropout(dropout)
        self.head = nn.Linear(math.prod(shape) + SKIP_WIDTH, outputs)

    def features(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        return torch.cat([x, self.drop(self.hidden(x).relu())], 1)


class Linear(Pooled):
    """For vectors: the head alone."""

    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__(nn.Flatten(), nn.Linear(math.prod(shape), outputs), dropout)
