"""RankFeat (Song et al., 2022): score = −T ln Σ exp(z / T), once a feature map has lost its rank-one part.

Each of the last `blocks` blocks loses it in a pass of its own, and z is the mean of those passes' logits. Two blocks
are the authors' "Block 3+4", which OpenOOD has too. The probabilities are the network's own.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, Prediction, parameter

SQUARINGS = 8


class RankFeat(Derived):
    name = "rankfeat"
    label = "RankFeat"
    family = Family.MAP_DETECTORS
    cost = "a little over two passes"
    blocks: int = parameter(2, low=1, retrain=False)
    temperature: float = parameter(1.0, low=0.01, retrain=False)
    needs_pixels = needs_maps = True

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        # Both versions of the last map go on as one batch, so the layers before it run once.
        both = basis.head(basis.net.features_with(x, lambda maps: torch.cat([maps, without_rank_one(maps)])))
        own, last = both[: x.shape[0]], both[x.shape[0] :]
        earlier = [
            basis.head(basis.net.features_with(x, without_rank_one, block))
            for block in basis.net.find_blocks(x)[-self.blocks : -1]
        ]
        fused = torch.stack([*earlier, last]).double().mean(0)
        return Prediction.from_logits(own).with_score(-self.temperature * (fused / self.temperature).logsumexp(1))


def without_rank_one(maps: Tensor) -> Tensor:
    matrix = maps.flatten(2)
    wide = matrix.shape[1] < matrix.shape[2]
    matrix = matrix if wide else matrix.mT
    # Squaring the Gram matrix leaves the projector on its leading axis, many times faster than an SVD.
    projector = matrix @ matrix.mT
    for step in range(SQUARINGS + 1):
        projector = projector @ projector if step else projector
        projector = projector / projector.diagonal(0, 1, 2).sum(1).clamp(min=1e-30)[:, None, None]
    rest = matrix - projector @ matrix
    return (rest if wide else rest.mT).reshape(maps.shape)
