"""The small perceptron of the synthetic study."""

import math

from torch import Tensor, nn

from bench.core.backbone import Backbone

WIDTH = 50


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
