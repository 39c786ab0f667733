"""The fast decision-boundary detector, fDBD (Liu and Qin, 2024).

score = −mean over k ≠ ŷ of (z_ŷ − z_k) / ‖w_ŷ − w_k‖, divided by ‖f − μ‖ᵖ ‖f‖¹⁻ᵖ.

The paper has the `power` p = 1. OpenOOD chooses between that and 0 on validation data.
"""

import torch
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class DecisionBoundary(Detector):
    name = "fdbd"
    label = "fDBD"
    power: int = tunable(1, low=0, high=1, retrain=False, grid=(1, 0))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        counts, means = embeddings.class_means(data.train.stream(basis.net.features), basis.classes)
        weight, _ = basis.linear
        gaps = torch.cdist(weight, weight).fill_diagonal_(1).clamp(min=1e-12)
        return {"mean": counts @ means / counts.sum(), "gaps": gaps}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        largest, answer = logits.double().max(1)
        margin = ((largest[:, None] - logits) / basis.state["gaps"][answer]).sum(1) / (basis.classes - 1)
        length = (features - basis.state["mean"] if self.power else features).norm(dim=1).clamp(min=1e-12)
        return -margin / length
