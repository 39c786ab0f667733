"""Adaptive conformal sets (Romano et al., 2020): nonconformity is the mass of the likelier classes, plus u · p_k.

u is uniform for each image, which makes the coverage exact and may leave a set empty. Without `randomised` it is 0, so
a set ends with the class that crosses the threshold, and is never empty.

The threshold is the order statistic of the paper's theorem. The authors' code interpolates between two of them.
"""

import torch
from torch import Tensor

from bench import Conformal


class Aps(Conformal):
    name = "aps"
    label = "APS sets"
    randomised: bool = True

    @property
    def stochastic(self) -> bool:  # type: ignore[override]
        return self.randomised

    def nonconformity(self, probs: Tensor) -> Tensor:
        ranked, order = probs.sort(dim=1, descending=True, stable=True)
        u = torch.rand_like(probs[:, :1]) if self.randomised else 0
        return probs.scatter(1, order, ranked.cumsum(1) - (1 - u) * ranked)
