"""AE-DNN: aleatoric and epistemic uncertainty from one deterministic pass (Huseljic et al., 2020).

The logits z are log-evidence: α = exp z + 1, p = α / α₀, u_a = H[p] / ln K and u_e = K / α₀. The loss is

    (1 − λ) · mean over ID of −ln(α_y / α₀)  +  λ · mean over OOD of KL(Dir(α) ‖ Dir(1)).

The authors' code adds the prior twice in the ID term, and tunes λ for each pair. The paper's pairs set `id_prior=2` and
those values of λ. Elsewhere the prior is the poster's, and λ lies among the three tuned values.
"""

import math
from typing import Literal

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, Family, Method, Prediction, dirichlet, parameter, tunable


class AeDnn(Method):
    name = "ae-dnn"
    label = "AE-DNN"
    family = Family.DIRICHLET
    cost = "one pass; twice the training"
    gives = "probabilities, score, epistemic value"
    lam: float = tunable(0.05, low=0.001, high=0.9, log=True, limits=(0, 1))
    # What the ID term adds to the evidence: 1 on the poster, 2 in the authors' code.
    id_prior: float = parameter(1.0, low=0.001)
    ood: Literal["gen", "av", "syn"] = "gen"
    grad_clip = 10.0

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        id_logits, ood_logits = batch.joint(net)
        likelihood = cross_entropy(log_alpha(id_logits, self.id_prior), batch.y)
        flatness = dirichlet.kl(log_alpha(ood_logits, 1.0)).mean()
        return (1 - self.lam) * likelihood + self.lam * flatness

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        return Prediction.from_log_evidence(net(x))


def log_alpha(logits: Tensor, prior: float) -> Tensor:
    """ln(exp z + prior), which cannot overflow."""
    return logits.logaddexp(logits.new_full((), math.log(prior)))
