"""RegMixup (Pinto et al., 2022): the cross-entropy, plus η times mixup's with λ ~ Beta(α, α), which is near ½.

The sum is divided by 1 + η, since the authors' code takes one mean over the plain and the mixed images. They set
α = 20 on CIFAR-10 and 10 on CIFAR-100. The score is the entropy, which is one of the three that their code reports.
`score = "msp"` gives 1 − max p, as on OpenOOD's leaderboard.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.distributions import Beta
from torch.nn.functional import cross_entropy

from bench import Batch, Prediction, SoftmaxMethod, parameter, tunable


class RegMixup(SoftmaxMethod):
    name = "regmixup"
    label = "RegMixup"
    cost = "one pass; twice the training"
    alpha: float = tunable(20.0, low=1.0, high=30.0, log=True, limits=(1e-3, 1e3))
    eta: float = tunable(1.0, low=0.1, high=2.0, log=True, limits=(0, 1e3))
    score: Literal["entropy", "msp"] = parameter("entropy", retrain=False)

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        share = Beta(self.alpha, self.alpha).sample().item()
        plain, mixed = net(torch.cat([batch.x, share * batch.x + (1 - share) * batch.x.roll(1, 0)])).chunk(2)
        mixup = share * cross_entropy(mixed, batch.y) + (1 - share) * cross_entropy(mixed, batch.y.roll(1))
        return (cross_entropy(plain, batch.y) + self.eta * mixup) / (1 + self.eta)

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        prediction = Prediction.from_logits(net(x))
        if self.score == "msp":
            return prediction
        return prediction.with_score(torch.special.entr(prediction.probs).sum(1))
