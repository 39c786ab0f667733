"""Deep nearest neighbours (Sun et al., 2022): the distance to the k-th nearest training feature, all of length 1.

Unlike the authors, we hold k to the mean size of a class, and to an eighth of it below 200 images, since a neighbour
from another class says nothing.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings, tunable


class NearestNeighbours(Detector):
    name = "knn"
    label = "k-NN"
    cost = "one pass, and a search of the training set"
    searches_train = True
    k: int = tunable(50, low=1, high=1000, log=True, retrain=False, grid=(50, 100, 200, 500, 1000))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        return {"features": data.train.map(lambda x: normalize(basis.net.features(x)))}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        unit, known = normalize(features), basis.state["features"]
        # On the unit sphere the nearest is the most similar. Only the chosen distance needs float64.
        neighbour = embeddings.nearest(unit, known, self.neighbours(basis))[1][:, -1]
        return torch.linalg.vector_norm(unit.double() - known[neighbour], dim=1)

    def neighbours(self, basis: Basis) -> int:
        return embeddings.neighbours(self.k, len(basis.state["features"]), basis.classes, basis.notes)
