"""Energy-bounded fine-tuning (Liu et al., 2020). The score is the energy, E = −ln Σ exp z.

The share `start` of the steps has the cross-entropy alone; for weights that are already trained, set it to 0. The rest
let the learning rate fall on a cosine from `rate` times the recipe's, and add

    λ · (mean over ID of max(0, E − m_in)²  +  mean over OOD of max(0, m_out − E)²).

The margins depend on the size of a network's logits. The authors' are −23 and −5 for a Wide ResNet on CIFAR-10, and
ours are for LeNet's smaller logits. They add 10 epochs to a trained network, at a hundredth of SGD's initial rate. Our
fine-tuning is part of the recipe's epochs, and the default recipe's rate is already one to end on, so `rate` is 1.
They draw two outliers for each ID image, where every method here gets one.
"""

import math
from typing import Literal

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, Family, Method, Prediction, tunable


class EnergyBounded(Method):
    name = "energy-bounded"
    label = "Energy-bounded"
    family = Family.OUTLIER_TRAINING
    weight: float = tunable(0.1, low=0.005, high=1.0, log=True, limits=(0, 1e3))
    m_in: float = tunable(-8.0, low=-30.0, high=-5.0, limits=(-1e3, 1e3))
    m_out: float = tunable(-3.0, low=-7.0, high=0.0, limits=(-1e3, 1e3))
    start: float = tunable(0.75, low=0.0, high=0.95, limits=(0, 0.999))
    rate: float = tunable(1.0, low=0.01, high=1.0, log=True, limits=(0, 100))
    ood: Literal["av", "gen", "syn"] = "av"
    keeps_last_epoch = True

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        if batch.step <= self.start * batch.steps:
            return cross_entropy(net(batch.x), batch.y)
        id_logits, ood_logits = batch.joint(net)
        too_high, too_low = (energy(id_logits) - self.m_in).relu(), (self.m_out - energy(ood_logits)).relu()
        return cross_entropy(id_logits, batch.y) + self.weight * (too_high.square().mean() + too_low.square().mean())

    def rate_factor(self, batch: Batch) -> float | None:
        progress = ((batch.step - 1) / batch.steps - self.start) / (1 - self.start)
        return self.rate * (1 + math.cos(math.pi * progress)) / 2 if progress >= 0 else None

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        logits = net(x).double()
        return Prediction.from_logits(logits).with_score(energy(logits))


def energy(logits: Tensor) -> Tensor:
    return -logits.logsumexp(1)
