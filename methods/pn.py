"""Prior Network (Malinin and Gales, 2018), with the reverse KL loss of their 2019 paper.

α = exp z. The loss is KL(Dir(α) ‖ Dir(t)) on ID, where t is `target` for the true class and 1 for the rest,
plus γ · KL(Dir(α) ‖ Dir(1)) on OOD. The score is the mutual information.

This is the baseline as Huseljic et al. ran it, since the row reproduces their table. Malinin's own code has a target of
101, divides the loss by 100, and clips the gradient's norm at 10.
"""

import math
from typing import Literal

from torch import Tensor, nn

from bench import Batch, Family, Method, Prediction, dirichlet, parameter, tunable


class PriorNetwork(Method):
    name = "pn"
    label = "PN"
    family = Family.DIRICHLET
    cost = "one pass; twice the training"
    gives = "probabilities, score, epistemic value"
    gamma: float = tunable(1.0, low=0.1, high=10.0, log=True, limits=(0, 1e6))
    target: float = parameter(100.0, low=1)
    ood: Literal["gen", "av", "syn"] = "gen"

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        id_logits, ood_logits = batch.joint(net)
        sharp = id_logits.new_ones(id_logits.shape).scatter(1, batch.y[:, None], self.target)
        return dirichlet.kl(id_logits, sharp).mean() + self.gamma * dirichlet.kl(ood_logits).mean()

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        logits = net(x).double()
        information, most = dirichlet.mutual_information(logits), math.log(logits.shape[1])
        return Prediction(
            probs=logits.softmax(1),
            score=information,
            aleatoric=dirichlet.expected_entropy(logits) / most,
            epistemic=information / most,
        )
