"""LeNet-5."""

import torch.nn.functional as F
from torch import Tensor, nn

from bench.core.backbone import Backbone


class LeNet(Backbone):
    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(shape[0], 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.conv3 = nn.Conv2d(16, 120, 5)
        self.fc1 = nn.Linear(120, 84)
        self.head = nn.Linear(84, outputs)
        self.drop_channels = nn.Dropout2d(dropout)
        self.drop_units = nn.Dropout(dropout)

    def features(self, x: Tensor) -> Tensor:
        x = self.drop_channels(F.max_pool2d(F.relu(self.conv1(x)), 2))
        x = self.drop_channels(F.max_pool2d(F.relu(self.conv2(x)), 2))
        x = self.drop_units(F.relu(self.conv3(x)).flatten(1))
        return self.drop_units(F.relu(self.fc1(x)))
