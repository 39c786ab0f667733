"""Temperature scaling (Guo et al., 2017): p = softmax(z / T), with the T that minimises the validation NLL.

With few errors among the validation images, the NLL would drive T to zero, so a prior then holds it near 1.

The authors' code and OpenOOD's take 200 and 50 short steps of L-BFGS from T = 1.5, and so stop before the minimum. We
find the minimum, as the paper says. Set `lbfgs_steps` to fit T as they do, without the prior.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Basis, Calibrator, Derived, Family, FitData, Prediction, parameter

ENOUGH_ERRORS, PRIOR_STD = 10, 0.2


class TemperatureScaling(Derived):
    name = "temperature-scaling"
    label = "Temperature scaling"
    family = Family.CALIBRATORS
    gives = "probabilities, score"
    lbfgs_steps: int | None = parameter(None, low=1)
    reads_train = False

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        from scipy.optimize import minimize_scalar

        logits, labels = data.val.map(basis.logits).double(), data.val.labels
        if self.lbfgs_steps:
            state = {"temperature": logits.new_tensor(1.5, requires_grad=True)}
            return Calibrator.minimise(
                lambda: cross_entropy(logits / state["temperature"], labels), state, lr=0.01, max_iter=self.lbfgs_steps
            )

        errors = int((logits.argmax(1) != labels).sum())
        if prior := max(0, 1 - errors / ENOUGH_ERRORS) / (2 * PRIOR_STD**2 * len(logits)):
            basis.notes.add(f"With fewer than {ENOUGH_ERRORS} errors on the validation samples, T is held near 1.")

        def nll(log_temperature: float) -> float:
            return cross_entropy(logits / math.exp(log_temperature), labels).item() + prior * log_temperature**2

        best = minimize_scalar(nll, bounds=(math.log(0.05), math.log(100)), method="bounded")
        return {"temperature": torch.tensor(math.exp(best.x), dtype=torch.float64)}

    def head(self, basis: Basis, features: Tensor) -> Tensor:
        return basis.head(features).double() / basis.state["temperature"]

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_logits(self.head(basis, basis.net.features(x)))
