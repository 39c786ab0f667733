"""ODIN (Liang et al., 2018): a step towards higher confidence, then a softmax at a high temperature.

    x̃ = x + ε · sign ∇ ln max softmax(z(x) / T),    score = 1 − max softmax(z(x̃) / T).

The probabilities are the network's own, on the unchanged image. ε is in pixels from 0 to 1, as in the authors' code.
A pixel whose gradient is exactly 0 stays as it is, as in the paper's formula, where their code darkens it. The ranges
are the paper's. The grid is OpenOOD's, since the authors' code has no search, and the paper's has 210 points.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, Prediction, tunable


class Odin(Derived):
    name = "odin"
    label = "ODIN"
    family = Family.MAP_DETECTORS
    cost = "two passes and a gradient"
    temperature: float = tunable(
        1000.0, low=1.0, high=1000.0, log=True, limits=(0.01, 1e6), retrain=False, grid=(1, 10, 100, 1000)
    )
    step: float = tunable(0.0014, low=0.0, high=0.004, limits=(0, 1), retrain=False, grid=(0.0014, 0.0028))
    needs_pixels = True

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            logits = basis.logits(x).double()
            # The log-odds rise with max p, and their gradient does not vanish where that rounds to 1.
            largest, answer = (logits / self.temperature).max(1, keepdim=True)
            others = (logits / self.temperature).scatter(1, answer, -torch.inf).logsumexp(1)
            (slope,) = torch.autograd.grad(largest.sum() - others.sum(), x)
        nudged = basis.logits(x.detach() + self.step * slope.sign()).double()
        score = Prediction.from_logits(nudged / self.temperature).score
        return Prediction.from_logits(logits.detach()).with_score(score)
