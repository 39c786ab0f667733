"""Mahalanobis++ (Müller and Hein, 2025): the distance to the nearest class, on features of length 1.

As in `mahalanobis`, the covariance is shrunk where the images are few, and has a ridge so that a feature which is
constant in training still counts. `ridge=0` gives the authors' pseudo-inverse.
"""

from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings, tunable


class UnitMahalanobis(Detector):
    name = "mahalanobis-unit"
    label = "Mahalanobis, unit length"
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True, limits=(0, 1))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        batches = data.train.stream(lambda x: normalize(basis.net.features(x)))
        return embeddings.gaussians(embeddings.moments(batches, basis.classes), self.ridge)

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        return embeddings.distances(normalize(features), basis.state)
