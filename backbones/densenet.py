"""DenseNet-BC of depth 100 and growth rate 12 (Huang et al., 2017), for 32×32 images.

The layers' names and the normalisation are those of the checkpoint that comes with DICE (Sun and Li, 2022).
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from bench import Network

GROWTH, LAYERS = 12, 16


class Bottleneck(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, 4 * GROWTH, 1, bias=False)
        self.bn2, self.conv2 = nn.BatchNorm2d(4 * GROWTH), nn.Conv2d(4 * GROWTH, GROWTH, 3, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.conv2(self.bn2(self.conv1(self.bn1(x).relu_())).relu_())], 1)


def dense_block(inputs: int) -> nn.Module:
    layer = nn.Sequential(*(Bottleneck(inputs + index * GROWTH) for index in range(LAYERS)))
    return nn.Sequential(OrderedDict(layer=layer))


class Transition(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, inputs // 2, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Both are linear, so pooling first gives the same result for a quarter of the work.
        return self.conv1(avg_pool2d(self.bn1(x).relu_(), 2))


class DenseNet(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 24, 3, 1, 1, bias=False)
        self.block1, self.trans1 = dense_block(24), Transition(216)
        self.block2, self.trans2 = dense_block(108), Transition(300)
        self.block3, self.bn1 = dense_block(150), nn.BatchNorm2d(342)
        self.fc = nn.Linear(342, outputs)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")

    def forward(self, x: Tensor) -> Tensor:
        x = self.trans1(self.block1(self.conv1(x)))
        x = self.block3(self.trans2(self.block2(x)))
        return self.fc(self.bn1(x).relu_().mean((2, 3)))


class DenseNet100(Network):
    name = "densenet100"
    mean, std = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
    stages = ("block1", "block2", "block3")

    def build(self, outputs: int) -> nn.Module:
        return DenseNet(outputs)
