"""Deep nearest neighbours (Sun et al., 2022): the distance to the k-th nearest training feature, all of length 1."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Derived, FitData, Prediction, tunable


class NearestNeighbours(Derived):
    name = "knn"
    label = "k-NN"
    k: int = tunable(50, low=1, high=1000, log=True, retrain=False)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        return {"features": normalize(data.train.map(basis.net.features))}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features, known = basis.net.features(x), basis.state["features"]
        unit = normalize(features)
        # On the unit sphere the nearest is the most similar. Only the chosen distance needs float64.
        neighbour = (unit @ known.T).topk(min(self.k, len(known))).indices[:, -1]
        distance = torch.linalg.vector_norm(unit.double() - known[neighbour], dim=1)
        return Prediction.from_logits(basis.head(features)).with_score(distance)
