"""Temperature scaling (Guo et al., 2017): p = softmax(z / T), with the T that minimises the validation NLL."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Basis, Derived, FitData, Prediction


class TemperatureScaling(Derived):
    name = "temperature-scaling"
    label = "Temperature scaling"

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        from scipy.optimize import minimize_scalar

        logits = data.val.map(basis.logits).double()

        def nll(log_temperature: float) -> float:
            return cross_entropy(logits / math.exp(log_temperature), data.val.labels).item()

        # Bounded, since a validation set without one error would drive T to zero.
        best = minimize_scalar(nll, bounds=(math.log(0.05), math.log(100)), method="bounded")
        return {"temperature": torch.tensor(math.exp(best.x), dtype=torch.float64)}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_logits(basis.logits(x).double() / basis.state["temperature"])
