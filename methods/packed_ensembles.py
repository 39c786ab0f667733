"""Packed-Ensembles (Laurent et al., 2023): M narrow networks side by side, as one network of grouped layers.

Each layer becomes α times as wide, and each after the first is cut into M groups that do not touch. A convolution is
cut again into `subgroups`, as far as each keeps 64 channels. The loss is the mean of the members' cross-entropies, and
their probabilities are averaged. A row that is derived from this one sees all their features, and their mean logits.

It packs a network of convolutions, linear layers and batch norm, with or without residual sums. One that joins, pads or
normalises channels in another way would mix its members, and is refused.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Backbone, Batch, BenchError, Family, Method, Prediction, parameter, tunable

LEAST_CHANNELS = 64


class PackedEnsembles(Method):
    name = "packed-ensembles"
    label = "Packed-Ensembles"
    family = Family.ENSEMBLES
    gives = "probabilities, score, epistemic value"
    members: int = parameter(4, low=1, high=64, counts_passes=True)
    alpha: int = tunable(2, low=1, high=4, limits=(1, 64))
    subgroups: int = parameter(2, low=1, high=64)
    keeps_weights = False

    def adapt(self, net: Backbone) -> Backbone:
        inner = [(name, each) for name, each in net.named_modules() if name.partition(".")[0] != "head"]
        first = next((each for _, each in inner if isinstance(each, nn.Conv2d | nn.Linear)), None)
        for name, layer in inner:
            if packed := self.packed(layer, is_first=layer is first):
                net.set_submodule(name, packed)
        width = self.widened(net.head.in_features) if first else net.head.in_features
        net.replace_head(MeanOfMembers(width, net.head.out_features, self.members, is_first=not first))
        net.head.in_features = width
        if first and net.input_shape and not self.keeps_members_apart(net):
            raise BenchError("this network cannot be packed. Use lenet, mlp, resnet18 or openood-resnet18.")
        return net

    def widened(self, width: int) -> int:
        return self.members * math.ceil(self.alpha * width / self.members)

    def packed(self, layer: nn.Module, *, is_first: bool) -> nn.Module | None:
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            return type(layer)(self.widened(layer.num_features), layer.eps, layer.momentum)
        if not isinstance(layer, nn.Conv2d | nn.Linear):
            return None
        inputs, outputs = layer.weight.shape[1] * getattr(layer, "groups", 1), self.widened(len(layer.weight))
        inputs, groups = (inputs, 1) if is_first else (self.widened(inputs), self.members)
        if isinstance(layer, nn.Linear):
            return GroupedLinear(inputs, outputs, groups)
        cuts = [each for each in range(1, self.subgroups + 1) if math.gcd(inputs, outputs) % (groups * each) == 0]
        groups *= 1 if is_first else max(each for each in cuts if each == 1 or inputs >= LEAST_CHANNELS * groups * each)
        geometry = {name: getattr(layer, name) for name in ("kernel_size", "stride", "padding", "dilation")}
        return nn.Conv2d(inputs, outputs, groups=groups * layer.groups, bias=layer.bias is not None, **geometry)

    def keeps_members_apart(self, net: Backbone) -> bool:
        """Whether it runs, and the first member's features depend on no weight of the last one."""
        weights = [each.weight for each in net.modules() if isinstance(each, nn.Conv2d | GroupedLinear)][:-1]
        try:
            with torch.enable_grad():
                features = net.eval().features(torch.rand(2, *net.input_shape))
                own = features.view(2, self.members, net.head.in_features // self.members)[:, 0]
                slopes = torch.autograd.grad(own.square().sum(), weights, materialize_grads=True)
        except (RuntimeError, AssertionError):
            return False
        return self.members == 1 or not any(each.chunk(self.members)[-1].any() for each in slopes)

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        return cross_entropy(each_member(net, batch.x).flatten(0, 1), batch.y.repeat(self.members))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_members(each_member(net, x).double().softmax(2))


class GroupedLinear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__(inputs // groups, outputs)
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        parts, weights = x.unflatten(-1, (self.groups, -1)), self.weight.unflatten(0, (self.groups, -1))
        return torch.einsum("...gi,goi->...go", parts, weights).flatten(-2) + self.bias


class MeanOfMembers(nn.Module):
    def __init__(self, width: int, classes: int, members: int, *, is_first: bool) -> None:
        super().__init__()
        layer = GroupedLinear(width, members * classes, 1 if is_first else members)
        self.logits = nn.Sequential(layer, nn.Unflatten(1, (members, classes)))

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).mean(1)


def each_member(net: Backbone, x: Tensor) -> Tensor:
    """M×N×K logits."""
    return net.head.get_submodule("logits")(net.features(x)).transpose(0, 1)
