"""Mixup (Zhang et al., 2018): the cross-entropy of λx + (1 − λ)x′ to λy + (1 − λ)y′, with λ ~ Beta(α, α).

α = 1 is the authors' setting for CIFAR-10. OpenOOD has 0.2.
"""

from torch import Tensor, nn
from torch.distributions import Beta
from torch.nn.functional import cross_entropy

from bench import Batch, SoftmaxMethod, tunable


class Mixup(SoftmaxMethod):
    name = "mixup"
    label = "Mixup"
    alpha: float = tunable(1.0, low=0.05, high=2.0, log=True, limits=(1e-3, 1e3))

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        # A batch is in random order, so each image's neighbour is a random partner.
        share = Beta(self.alpha, self.alpha).sample().item()
        logits = net(share * batch.x + (1 - share) * batch.x.roll(1, 0))
        return share * cross_entropy(logits, batch.y) + (1 - share) * cross_entropy(logits, batch.y.roll(1))
