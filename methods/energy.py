"""The energy score (Liu et al., 2020): score = −T ln Σ exp(z / T)."""

from torch import Tensor

from bench import Basis, Derived, Family, Prediction, tunable


class Energy(Derived):
    name = "energy"
    label = "Energy"
    family = Family.LOGIT_DETECTORS
    temperature: float = tunable(1.0, low=0.1, high=100.0, log=True, retrain=False)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        logits = basis.logits(x).double()
        return Prediction.from_logits(logits).with_score(-self.temperature * (logits / self.temperature).logsumexp(1))
