"""KL matching (Hendrycks et al., 2022): score = min_k KL(p ‖ d_k).

The template d_k is the mean softmax of the validation images that are predicted as class k.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, FitData, Prediction, embeddings


class KlMatching(Derived):
    name = "kl-matching"
    label = "KL matching"
    family = Family.LOGIT_DETECTORS
    reads_train = False

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        batches = data.val.stream(lambda x: basis.logits(x).double().softmax(1))
        counts, means = embeddings.class_means(((p, p.argmax(1)) for p, _ in batches), basis.classes)
        return {"log_templates": means[counts > 0].clamp(min=1e-300).log()}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        plain = Prediction.from_logits(basis.logits(x))
        match = (plain.probs @ basis.state["log_templates"].T).amax(1)
        return plain.with_score(-torch.special.entr(plain.probs).sum(1) - match)
