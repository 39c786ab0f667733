"""The Mahalanobis distance to the nearest class (Lee et al., 2018), on the last features, without input noise.

    score(x) = min_k (f(x) − μ_k)ᵀ Σ⁻¹ (f(x) − μ_k),

with class means μ_k and one shared covariance Σ from the training set. The probabilities are the network's own.
"""

import torch
from torch import Tensor

from bench import Basis, Derived, FitData, Prediction, tunable


class Mahalanobis(Derived):
    name = "mahalanobis"
    label = "Mahalanobis"
    # Dead ReLU units make Σ singular, so this share of the mean variance is added to its diagonal.
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        features, labels = data.train.map(basis.net.features).double(), data.train.labels
        means = torch.stack([features[labels == k].mean(0) for k in range(basis.classes)])
        variances, axes = torch.linalg.eigh((features - means[labels]).T.cov(correction=0))
        whitening = axes / (variances.clamp(min=0) + self.ridge * variances.mean().clamp(min=1e-12)).sqrt()
        return {"whitening": whitening, "means": means @ whitening}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features = basis.net.features(x)
        distances = torch.cdist(features.double() @ basis.state["whitening"], basis.state["means"])
        return Prediction.from_logits(basis.head(features)).with_score(distances.amin(1) ** 2)
