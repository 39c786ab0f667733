"""Focal loss (Lin et al., 2017), for calibration as in Mukhoti et al. (2020): −(1 − p_y)^γ ln p_y.

The default is their FL-3. `sample_dependent` gives their FLSD-53: γ is 5 where p_y < 0.2, 3 where p_y < 0.5, and
`gamma` elsewhere. Their script sums over the batch and clips the gradient. It does so for every loss, the plain
cross-entropy too, so we count that as their recipe and take the mean.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, SoftmaxMethod, tunable


class Focal(SoftmaxMethod):
    name = "focal"
    label = "Focal loss"
    gamma: float = tunable(3.0, low=0.1, high=5.0, limits=(0, 100), grid=(1, 2, 3))
    sample_dependent: bool = False

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        nll = cross_entropy(net(batch.x), batch.y, reduction="none")
        gamma: Tensor | float = self.gamma
        if self.sample_dependent:
            p = (-nll).exp()
            gamma = torch.where(p < 0.2, 5.0, torch.where(p < 0.5, 3.0, self.gamma))
        # Below γ = 1, the gradient at p_y = 1 would be infinite.
        return ((-(-nll).expm1()).clamp(min=1e-12) ** gamma * nll).mean()
