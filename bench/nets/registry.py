"""The backbones by name."""

from collections.abc import Callable

from torch import nn

from bench.core.backbone import Backbone
from bench.core.errors import choose
from bench.core.recipe import PRETRAINED
from bench.core.spec import ModelSpec
from bench.nets import pretrained
from bench.nets.lenet import LeNet
from bench.nets.mlp import Mlp
from bench.nets.pooled import Pooled, ResNet18

# Each is built from the image shape (C, H, W), the number of outputs and the dropout rate.
BACKBONES: dict[str, Callable[[tuple[int, int, int], int, float], Backbone]] = {
    "lenet": LeNet,
    "mlp": Mlp,
    "resnet18": ResNet18,
}


def choose_backbone(written: str) -> str:
    if written.strip().lower().startswith(PRETRAINED):
        return pretrained.full_name(written)
    return choose("backbone", written, BACKBONES, "See `bench list`. A pretrained one is timm/NAME.")


def build_backbone(spec: ModelSpec, outputs: int, dropout: float) -> Backbone:
    """With random weights. On a frozen network it is the head alone, which takes that network's features."""
    if spec.encoder:
        return Pooled(nn.Flatten(), spec.shape[0], outputs, dropout)
    if spec.backbone.startswith(PRETRAINED):
        body = pretrained.PretrainedBody(spec.backbone, spec.shape[1])
        return Pooled(body, body.width, outputs, dropout)
    return BACKBONES[choose_backbone(spec.backbone)](spec.shape, outputs, dropout)
