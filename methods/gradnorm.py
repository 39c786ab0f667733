"""GradNorm (Huang et al., 2021): the L1 norm of the gradient of KL(uniform ‖ p) at the head's weights.

That norm has a closed form, so score = −‖f‖₁ · ‖p − 1/K‖₁. The authors' code sums over the classes where the
paper takes the mean, so its score is K times ours.
"""

from torch import Tensor

from bench import Basis, Detector


class GradNorm(Detector):
    name = "gradnorm"
    label = "GradNorm"

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        p = logits.double().softmax(1)
        return -features.double().abs().sum(1) * (p - 1 / basis.classes).abs().sum(1)
