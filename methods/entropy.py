"""The entropy of the softmax (Chan et al., 2021): score = −Σ p ln p.

The authors divide by ln K, which ranks images alike. We keep the usual unit.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, Prediction


class Entropy(Derived):
    name = "entropy"
    label = "Entropy"
    family = Family.LOGIT_DETECTORS

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        plain = Prediction.from_logits(basis.logits(x))
        return plain.with_score(torch.special.entr(plain.probs).sum(1))
