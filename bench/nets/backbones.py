"""The networks that are written as a `Backbone`. All others are a `Network`, which `plain.py` turns into one."""

from collections.abc import Callable

from bench.core.backbone import Backbone
from bench.nets.lenet import LeNet
from bench.nets.pooled import Linear, Mlp, ResNet18, SkipMlp

# Each is built from the sample's shape (C, H, W), the number of outputs and the dropout rate.
BACKBONES: dict[str, Callable[[tuple[int, int, int], int, float], Backbone]] = {
    "lenet": LeNet,
    "mlp": Mlp,
    "skip-mlp": SkipMlp,
    "linear": Linear,
    "resnet18": ResNet18,
}
