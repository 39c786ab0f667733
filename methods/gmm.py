"""A Gaussian mixture on the features, as in DDU (Mukhoti et al., 2023): score = −ln Σ π_k N(f; μ_k, Σ_k).

Each class has a covariance of its own. Where those would not fit in memory, they are diagonal.
"""

from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class GaussianMixture(Detector):
    name = "gmm"
    label = "Gaussian mixture"
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        return embeddings.mixture(lambda: data.train.stream(basis.net.features), basis.classes, self.ridge, basis.notes)

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        return -embeddings.log_density(features, basis.state)
