"""Deep ensembles, without adversarial training (Lakshminarayanan et al., 2017).

The mean of the members' probabilities. Each member has its own seed and its own chosen epoch.

OpenOOD's ensemble averages the logits instead. We average the probabilities, as the authors do.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, Prediction, parameter


class Ensembles(Derived):
    name = "ensembles"
    label = "Ensembles"
    family = Family.ENSEMBLES
    cost = "5 passes; five trainings"
    gives = "probabilities, score, epistemic value"
    members: int = parameter(5, low=1, high=100, sweep=(1, 2, 3), counts_passes=True)

    def parents(self) -> list[str]:
        return [self.of] * self.members

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_members(torch.stack([member.probs for member in basis.predictions(x)]))
