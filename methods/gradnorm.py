"""GradNorm (Huang et al., 2021): the L1 norm of the gradient of KL(uniform ‖ p) at the head's weights.

That norm has a closed form, so score = −‖f‖₁ · ‖p − 1/K‖₁. The authors' code sums over the classes where the
paper takes the mean, so its score is K times ours.
"""

from torch import Tensor

from bench import Basis, Derived, Prediction


class GradNorm(Derived):
    name = "gradnorm"
    label = "GradNorm"

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features = basis.net.features(x)
        plain = Prediction.from_logits(basis.head(features))
        return plain.with_score(-features.double().abs().sum(1) * (plain.probs - 1 / basis.classes).abs().sum(1))
