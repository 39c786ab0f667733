"""The relative Mahalanobis distance (Ren et al., 2021).

The squared distance to the nearest class, less that to one Gaussian over all training features. The classes share the
covariance Σ, and that of all features is Σ + B, where B is the covariance of the class means.

Unlike the authors, we add a ridge to Σ, and shrink it where the images are few. Both Gaussians get that same Σ, so
that the directions in which the classes do not differ cancel, as in the paper. If each covariance were shrunk on its
own, those directions would outweigh the rest, and could turn the score upside down.
"""

import torch
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class RelativeMahalanobis(Detector):
    name = "rmds"
    label = "Relative Mahalanobis"
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        found = embeddings.moments(data.train.stream(lambda x: self.embedded(basis.net.features(x))), basis.classes)
        classes = embeddings.gaussians(found, self.ridge)
        # Among whitened features, Σ is the identity.
        offsets = (found.means - found.mean) @ classes["whitening"]
        between, directions = torch.linalg.eigh((offsets.T * found.counts) @ offsets / found.count)
        whitening = classes["whitening"] @ directions / (1 + between.clamp(min=0)).sqrt()
        return classes | {"all.whitening": whitening, "all.means": found.mean[None] @ whitening}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        features = self.embedded(features)
        return embeddings.distances(features, basis.state) - embeddings.distances(features, basis.state, "all.")

    def embedded(self, features: Tensor) -> Tensor:
        """What the Gaussians are over."""
        return features
