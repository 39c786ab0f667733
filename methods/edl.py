"""Evidential deep learning (Sensoy et al., 2018).

α = exp(clamp(z, −10, 10)) + 1 and p = α / α₀. The loss is the Bayes risk of the squared error, with a penalty:

    Σ_k (y_k − p_k)² + p_k (1 − p_k) / (α₀ + 1)  +  w · KL(Dir(α̃) ‖ Dir(1)),

where α̃ is α with the true class set to 1, and w = min(epoch / 10, `kl_ceiling`).

The evidence and the schedule of w are those of Huseljic et al., since the row reproduces their table. Sensoy's notebook
takes relu(z) or exp(z / 10) as the evidence, and raises w at every step. The variance term is Sensoy's: Huseljic et
al.'s code divides by α₀, which does not give a Dirichlet's variance.
"""

from torch import Tensor, nn
from torch.nn.functional import one_hot

from bench import Batch, Family, Method, Prediction, dirichlet, tunable


class Edl(Method):
    name = "edl"
    label = "EDL"
    family = Family.DIRICHLET
    gives = "probabilities, score, epistemic value"
    kl_ceiling: float = tunable(1.0, low=0.001, high=1.0, log=True, limits=(0, 1e3))

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        alpha = net(batch.x).clamp(-10, 10).exp() + 1
        strength = alpha.sum(1, keepdim=True)
        p, y = alpha / strength, one_hot(batch.y, alpha.shape[1])
        risk = ((y - p) ** 2 + p * (1 - p) / (strength + 1)).sum(1)
        misleading = dirichlet.kl(alpha.log() * (1 - y))
        return (risk + min(batch.epoch / 10, self.kl_ceiling) * misleading).mean()

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        return Prediction.from_log_evidence(net(x).clamp(-10, 10))
