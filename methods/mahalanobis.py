"""The Mahalanobis distance to the nearest class (Lee et al., 2018), on the last features, without input noise.

    score(x) = min_k (f(x) − μ_k)ᵀ Σ⁻¹ (f(x) − μ_k),

with class means μ_k and one shared covariance Σ from the training set. The probabilities are the network's own.

With fewer than five images for each feature, we shrink Σ, since its smallest variances would be far too small. The
authors and OpenOOD take the pseudo-inverse, which ignores a feature that is constant in training. We add a ridge, so
that an input which moves such a feature is far from every class. `ridge=0` gives their pseudo-inverse.
"""

from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class Mahalanobis(Detector):
    name = "mahalanobis"
    label = "Mahalanobis"
    # Dead ReLU units make Σ singular, so this share of the mean variance is added to its diagonal.
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True, limits=(0, 1))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        found = embeddings.moments(data.train.stream(basis.net.features), basis.classes)
        return embeddings.gaussians(found, self.ridge)

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        return embeddings.distances(features, basis.state)
