"""Virtual-logit matching (Wang et al., 2022).

Features are measured from the origin o = −W⁺b. Their residual r is what lies outside the training set's principal
subspace, and score = α ‖r‖ − ln Σ exp z, where α scales the mean training residual to the mean maximum logit.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, FitData, Prediction, tunable


class Vim(Derived):
    name = "vim"
    label = "ViM"
    # The principal subspace's share of the features. A share beyond the live ReLU units would leave no residual.
    principal: float = tunable(0.25, low=0.05, high=0.9)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        features, head = data.train.map(basis.net.features), basis.net.head
        origin = -torch.linalg.pinv(head.weight[: basis.classes].double()) @ head.bias[: basis.classes].double()
        centred = features.double() - origin
        _, axes = torch.linalg.eigh(centred.T @ centred)
        minor = axes[:, : len(axes) - round(self.principal * len(axes))]
        scale = basis.head(features).amax(1).mean() / (centred @ minor).norm(dim=1).mean().clamp(min=1e-12)
        return {"origin": origin, "minor": minor, "scale": scale}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features, state = basis.net.features(x), basis.state
        logits, residual = basis.head(features).double(), (features.double() - state["origin"]) @ state["minor"]
        return Prediction.from_logits(logits).with_score(state["scale"] * residual.norm(dim=1) - logits.logsumexp(1))
