"""ReAct (Sun et al., 2021): score = −ln Σ exp head(min(f, c)), with c a quantile of all validation activations.

The probabilities are the network's own, where the authors' are those of the capped features. Where the features are so
sparse that c would be 0 and the score constant, we take the quantile of the positive activations.
"""

import numpy as np
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class React(Detector):
    name = "react"
    label = "ReAct"
    reads_train = False
    # The authors' code has only the default. The grid is OpenOOD's.
    quantile: float = tunable(0.9, low=0.6, high=0.999, limits=(0.01, 1), grid=(0.85, 0.9, 0.95, 0.99))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        activations = embeddings.thinned(data.val.stream(basis.net.features), len(data.val.labels), basis.notes)
        active = activations[activations > 0]
        if 0 < len(active) <= (1 - self.quantile) * activations.numel():
            basis.notes.add("Its cap is the quantile of the positive activations, since that of all would be 0.")
            activations = active
        # torch's quantile refuses more than 2²⁴ values.
        return {"cap": activations.new_tensor(np.quantile(activations.cpu().numpy(), self.quantile))}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        capped = features.minimum(basis.state["cap"])
        return -basis.head(capped).double().logsumexp(1)
