"""BatchEnsemble (Wen et al., 2020): the members share each layer's W, and member m uses W ∘ s_m r_mᵀ and its own bias.

In training, a batch's images are dealt to the members in turn. Prediction averages the members' probabilities. A row
that is derived from this one sees the first member.

The authors' CIFAR script instead gives every member every image, so its epoch costs M times as much as ours. It halves
the gradients of r, s and the biases, which Adam would undo, so we do not. It exempts r and s from weight decay, where
ours decay to their start. A member's bias is written s_m ∘ b + c_m, so that a pretrained layer keeps its b.
"""

from typing import Any

import torch
from torch import Tensor, nn

from bench import Backbone, Family, Prediction, SoftmaxMethod, parameter, tunable


class BatchEnsemble(SoftmaxMethod):
    name = "batch-ensemble"
    label = "BatchEnsemble"
    family = Family.ENSEMBLES
    cost = "4 passes"
    gives = "probabilities, score, epistemic value"
    members: int = parameter(4, low=1, high=64, counts_passes=True)
    # r and s start from N(1, spread²).
    spread: float = tunable(0.5, low=0.1, high=1.0, limits=(0, 10))

    def adapt(self, net: Backbone) -> Backbone:
        for layer in list(net.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d):
                outputs, inputs = layer.weight.shape[0], layer.weight.shape[1] * getattr(layer, "groups", 1)
                pixels = (1, 1) if isinstance(layer, nn.Conv2d) else ()
                for name, width in (("r", inputs), ("s", outputs)):
                    layer.add_module(name, Factors(1 + self.spread * torch.randn(self.members, width, *pixels)))
                if layer.bias is not None:
                    layer.add_module("c", Offsets(torch.zeros(self.members, outputs, *pixels)))
                layer.register_forward_pre_hook(scale_input)
                layer.register_forward_hook(scale_output)
        return net

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        factors, logits = [each for each in net.modules() if isinstance(each, Factors)], []
        for member in reversed(range(self.members)):
            for each in factors:
                each.member = member
            logits.append(net(x))
        return Prediction.from_members(torch.stack(logits).double().softmax(2))


class Factors(nn.Module):
    """Only their change is trained, so weight decay draws them to their start and not to zero."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.start, self.change, self.member = nn.Buffer(start), nn.Parameter(torch.zeros_like(start)), 0

    def forward(self, x: Tensor) -> Tensor:
        return x * self.of_each_image(x)

    def of_each_image(self, x: Tensor) -> Tensor:
        factors = self.start + self.change
        if not self.training:
            return factors[self.member]
        dealt = factors[torch.arange(len(x), device=x.device) % len(factors)]
        return dealt.view(len(x), *[1] * (x.ndim - dealt.ndim), *dealt.shape[1:])


class Offsets(Factors):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.of_each_image(x)


def scale_input(layer: Any, inputs: tuple[Tensor]) -> Tensor:
    return layer.r(inputs[0])


def scale_output(layer: Any, _: object, output: Tensor) -> Tensor:
    return layer.s(output) if layer.bias is None else layer.c(layer.s(output))
