"""The Dropout row's network in one pass with dropout off, which is how the published row appears to be measured."""

from torch import Tensor

from bench import Basis, Derived, Family, Prediction


class DropoutOff(Derived):
    name = "dropout-off"
    label = "Dropout (off)"
    family = Family.SOFTMAX
    gives = "probabilities, score"
    of: str = "dropout"

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_logits(basis.logits(x))
