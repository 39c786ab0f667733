"""Variational rectified activation, VRA (Xu et al., 2023): score = −ln Σ exp head(g(f)).

g sets a feature to 0 below its `low` quantile on the training set, and caps it at its `high` one. The probabilities are
the network's own, where the authors' are those of g(f).

OpenOOD's VRA is another function, which `variant="clip"` gives: it clips every feature to the same two quantiles of all
validation activations. Its `low` is 0.1.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class Vra(Detector):
    name = "vra"
    label = "VRA"
    variant: Literal["zero", "clip"] = "zero"
    # The grids have the values that the authors use on CIFAR.
    low: float = tunable(0.6, low=0.5, high=0.6, limits=(0, 1), grid=(0.5, 0.6))
    high: float = tunable(0.9, low=0.85, high=0.95, limits=(0, 1), grid=(0.85, 0.9, 0.95))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        images, axis = (data.train, 0) if self.variant == "zero" else (data.val, None)
        features = embeddings.thinned(images.stream(basis.net.features), len(images.labels), basis.notes)
        ends = np.quantile(features.cpu().numpy(), [self.low, self.high], axis, overwrite_input=True)
        low, high = map(features.new_tensor, ends)
        # In the authors' code, the quantiles 0 and 1 mean that there is no such limit.
        largest = torch.full_like(low, torch.finfo(low.dtype).max)
        return {"low": low if self.low > 0 else -largest, "high": high if self.high < 1 else largest}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        low = basis.state["low"]
        capped = features.minimum(basis.state["high"])
        rectified = capped * (features >= low) if self.variant == "zero" else capped.maximum(low)
        return -basis.head(rectified).double().logsumexp(1)
