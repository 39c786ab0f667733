"""Activation shaping, ASH (Djurisic et al., 2023): score = −ln Σ exp head(g(f)).

g sets an image's features below their own `quantile` to 0. ASH-P leaves the rest as they are. In ASH-B they share the
sum of all features equally, and ASH-S multiplies them by exp(the sum of all features / the sum of those kept).

The authors rank and sum the features themselves. We rank and sum their magnitudes, and keep their signs, which is the
same after a ReLU. After a layer norm, as in a transformer, the signed sum is near 0 and often negative, and ASH-B would
be no better than chance.

ASH-S keeps at least the `fewest` features here. The authors' CIFAR-10 setting keeps 17 of their network's 342, but only
3 of ResNet-20's 64, where the exponent then decides the score and turns it upside down. The probabilities are the
network's own, where the authors' are those of the shaped features.
"""

from typing import Literal

import torch
from torch import Tensor

from bench import Basis, Detector, parameter, tunable


class Ash(Detector):
    name = "ash"
    label = "ASH"
    # The authors take ASH-S at 0.95 on CIFAR-10. OpenOOD has ASH-B, and its grid ends at 0.95.
    variant: Literal["s", "b", "p"] = parameter("s", retrain=False)
    quantile: float = tunable(
        0.95, low=0.65, high=0.99, limits=(0, 1), retrain=False, grid=(0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
    )
    fewest: int = parameter(17, low=1, retrain=False)

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        width = features.shape[1]
        count = max(width - round(self.quantile * width), min(self.fewest, width) if self.variant == "s" else 1)
        largest, places = features.abs().topk(count)
        kept, total = torch.zeros_like(features).scatter(1, places, 1.0), features.abs().sum(1, keepdim=True)
        if self.variant == "p":
            shaped = kept * features
        elif self.variant == "b":
            shaped = kept * torch.where(features < 0, -total, total) / count
        else:
            ratio = total / largest.sum(1, keepdim=True).clamp(min=1e-12)
            # The limit keeps the logits within float32.
            shaped = kept * features * ratio.clamp(max=60).exp()
        return -basis.head(shaped).double().logsumexp(1)
