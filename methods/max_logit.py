"""The maximum logit (Hendrycks et al., 2022): score = −max z."""

from torch import Tensor

from bench import Basis, Derived, Family, Prediction


class MaxLogit(Derived):
    name = "max-logit"
    label = "Max logit"
    family = Family.LOGIT_DETECTORS

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        logits = basis.logits(x).double()
        return Prediction.from_logits(logits).with_score(-logits.amax(1))
