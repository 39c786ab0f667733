"""ODIN (Liang et al., 2018): a step towards higher confidence, then a softmax at a high temperature.

    x̃ = x + ε · sign ∇ ln max softmax(z(x) / T),    score = 1 − max softmax(z(x̃) / T).

The probabilities are the network's own, on the unchanged image.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Prediction, tunable


class Odin(Derived):
    name = "odin"
    label = "ODIN"
    temperature: float = tunable(1000.0, low=1.0, high=1000.0, log=True, limits=(0.01, 1e6), retrain=False)
    step: float = tunable(0.0014, low=0.0, high=0.02, limits=(0, 1), retrain=False)
    needs_pixels = True

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            logits = basis.logits(x).double()
            (slope,) = torch.autograd.grad((logits / self.temperature).log_softmax(1).amax(1).sum(), x)
        nudged = basis.logits(x.detach() + self.step * slope.sign()).double()
        return Prediction.from_logits(logits.detach()).with_score(
            Prediction.from_logits(nudged / self.temperature).score
        )
