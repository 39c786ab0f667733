"""SCALE (Xu et al., 2024): score = −ln Σ exp head(f · exp r).

r is the sum of an image's features over the sum of those above their own `quantile`. Where the features are signed, as
in a transformer, r is near 0 and the score is nearly the energy. The probabilities are the network's own, where the
authors' are those of the scaled features.
"""

from torch import Tensor

from bench import Basis, Detector, tunable


class Scale(Detector):
    name = "scale"
    label = "SCALE"
    quantile: float = tunable(
        0.85, low=0.5, high=0.95, limits=(0, 1), retrain=False, grid=(0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
    )

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        kept = max(1, features.shape[1] - round(self.quantile * features.shape[1]))
        ratio = features.sum(1) / features.topk(kept).values.sum(1).clamp(min=1e-12)
        weight, bias = basis.linear
        scaled = features.double() @ weight.T * ratio.double().clamp(max=100).exp()[:, None] + bias
        return -scaled.logsumexp(1)
