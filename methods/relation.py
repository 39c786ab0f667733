"""The neural relation graph (Kim et al., 2023): score = −Σ over the training samples of (cos(f, f_i) · p·p_i)^t.

Products of at most 0.03 count as 0. A large class has more samples to relate to, so its members get lower scores.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, tunable

# So many products with a batch stay in a CPU's cache.
LEAST, ROWS_ON_CPU = 0.03, 512


class Relation(Detector):
    name = "relation"
    label = "Relation"
    cost = "one pass, and a search of the training set"
    searches_train = True
    power: int = tunable(1, low=1, high=8, limits=(1, 64), retrain=False, grid=(1, 2, 4, 6, 8))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        def described(x: Tensor) -> Tensor:
            return torch.cat([normalize(features := basis.net.features(x)), basis.head(features).softmax(1)], 1)

        return {"samples": data.train.map(described)}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        unit, probs, width = normalize(features), logits.softmax(1), features.shape[1]
        total, is_plain = torch.zeros_like(logits[:, 0], dtype=torch.float64), not torch.compiler.is_exporting()
        for known in basis.state["samples"].split(ROWS_ON_CPU if unit.is_cpu and is_plain else 64 * ROWS_ON_CPU):
            products = torch.threshold_((unit @ known[:, :width].T).mul_(probs @ known[:, width:].T), LEAST, 0)
            total -= (products if self.power == 1 else products.pow_(self.power)).sum(1)
        return total
