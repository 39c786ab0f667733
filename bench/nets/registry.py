"""The backbones by name."""

from collections.abc import Callable

from bench.core.backbone import Backbone
from bench.nets.lenet import LeNet
from bench.nets.mlp import Mlp

# Each is built from the image shape (C, H, W), the number of outputs and the dropout rate.
BACKBONES: dict[str, Callable[[tuple[int, int, int], int, float], Backbone]] = {"lenet": LeNet, "mlp": Mlp}
