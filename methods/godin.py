"""Generalised ODIN (Hsu et al., 2020): the logits are h(f) / g(f), and the score is −max h after a step that raises it.

h_c is the cosine of the features with class c's weights, which have no weight decay. g = σ(batch norm(w·f + b)).

The authors choose the step on validation images, by the sum of max h. We have OpenOOD's fixed one, in pixels from 0 to
1. OpenOOD's score is the largest softmax of h, which `softmax=true` gives.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from bench import Backbone, Prediction, SoftmaxMethod, parameter, tunable


class GeneralisedOdin(SoftmaxMethod):
    name = "godin"
    label = "G-ODIN"
    cost = "two passes and a gradient"
    step: float = tunable(0.0025, low=0.0, high=0.08, limits=(0, 1), retrain=False, grid=(0, 0.0025, 0.005, 0.01, 0.02))
    softmax: bool = parameter(False, retrain=False)

    def adapt(self, net: Backbone) -> Backbone:
        return net.replace_head(Quotient(net.head.in_features, net.head.out_features))

    def parameter_groups(self, net: Backbone) -> list[dict[str, Any]]:
        return [{"params": net.head.get_submodule("h").parameters(), "weight_decay": 0}]

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        features = net.features(x)
        cosines = net.head.get_submodule("h")(features)
        return Prediction.from_logits(net.head(features)).with_score(self.score(cosines))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        if not self.step:
            return self.validate(net, x)
        h = net.head.get_submodule("h")
        with torch.enable_grad():
            features = net.features(x := x.detach().requires_grad_())
            (slope,) = torch.autograd.grad(h(features).amax(1).sum(), x)
        nudged = h(net.features(x.detach() + self.step * slope.sign()))
        return Prediction.from_logits(net.head(features.detach())).with_score(self.score(nudged))

    def score(self, cosines: Tensor) -> Tensor:
        return Prediction.from_logits(cosines).score if self.softmax else -cosines.double().amax(1)


class Cosines(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(nn.init.kaiming_normal_(torch.empty(classes, width)))

    def forward(self, features: Tensor) -> Tensor:
        features, directions = (each / (each.norm(dim=1, keepdim=True) + 1e-4) for each in (features, self.directions))
        return linear(features, directions)


class Quotient(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.h, self.g = Cosines(width, classes), nn.Sequential(nn.Linear(width, 1), nn.BatchNorm1d(1), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        return self.h(features) / self.g(features).clamp(min=1e-6)
