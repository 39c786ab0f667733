"""Generalised entropy, GEN (Liu et al., 2023): score = Σ p^γ (1 − p)^γ over the `top` most probable classes.

The authors' 1 − p rounds to 0 for a confident image. We keep its digits, since a small γ reads them.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, Prediction, parameter, tunable


class GeneralisedEntropy(Derived):
    name = "gen"
    label = "GEN"
    family = Family.LOGIT_DETECTORS
    gamma: float = tunable(0.1, low=0.01, high=10.0, log=True, retrain=False, grid=(0.01, 0.1, 0.5, 1, 2, 5, 10))
    top: int = tunable(
        100, low=2, high=1000, log=True, limits=(1, 1e6), retrain=False, grid=(10, 50, 100, 200, 500, 1000)
    )
    # pytorch-ood keeps p and 1 − p above 1e-7. That is not in the paper, and hides the tail that a small γ reads.
    floor: float = parameter(0.0, low=0, high=0.5, retrain=False)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        plain = Prediction.from_logits(basis.logits(x))
        p = plain.probs.topk(min(self.top, basis.classes)).values
        # The plain score is 1 − max p with all its digits.
        rest = torch.cat([plain.score[:, None], 1 - p[:, 1:]], 1)
        p, rest = (each.clamp(self.floor, 1 - self.floor) for each in (p, rest))
        return plain.with_score(((p * rest) ** self.gamma).sum(1))
