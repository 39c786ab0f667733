"""Deep nearest neighbours (Sun et al., 2022): the distance to the k-th nearest training feature, all of length 1.

Unlike the authors, we hold k to the mean size of a class, and to an eighth of it below 200 images, since a neighbour
from another class says nothing.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Derived, FitData, Prediction, embeddings, tunable


class NearestNeighbours(Derived):
    name = "knn"
    label = "k-NN"
    k: int = tunable(50, low=1, high=1000, log=True, retrain=False, grid=(50, 100, 200, 500, 1000))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        return {
            "features": data.train.map(lambda x: normalize(basis.net.features(x))),
            "classes": torch.tensor(basis.classes),
        }

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features, known = basis.net.features(x), basis.state["features"]
        unit = normalize(features)
        # Fits of format 1 lack `classes`, and their thresholds were set for the full k.
        k = (
            embeddings.neighbours(self.k, len(known), basis.classes, basis.notes)
            if "classes" in basis.state
            else self.k
        )
        # On the unit sphere the nearest is the most similar. Only the chosen distance needs float64.
        neighbour = embeddings.nearest(unit, known, k)[1][:, -1]
        distance = torch.linalg.vector_norm(unit.double() - known[neighbour], dim=1)
        return Prediction.from_logits(basis.head(features)).with_score(distance)
