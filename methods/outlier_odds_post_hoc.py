"""Outlier odds on a network that is already trained.

One outlier logit o is fitted on the frozen features, so that o − ln Σ exp z tells procedural images from training
ones. Frozen features leave it blind to much that it was not shown, so the score is the sum of three terms, each
standardised on the validation images: those log-odds, the energy, and the logarithm of a Mahalanobis distance to the
nearest class. That distance is over the mean and the root mean square of each channel of each stage, at length 1.
"""

from collections.abc import Mapping
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from bench import Basis, Calibrator, Derived, Family, FitData, Prediction, embeddings, tunable

BATCHES, RIDGE = 16, 1e-4


class PostHocOutlierOdds(Derived):
    name = "outlier-odds-post-hoc"
    label = "Outlier odds, post hoc"
    family = Family.MAP_DETECTORS
    cost = "one pass, and statistics of each stage"
    penalty: float = tunable(1e-3, low=1e-5, high=1.0, log=True)
    ood = "syn"
    reads_moments = True

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        assert data.outliers is not None
        known, unknown = (
            torch.cat([basis.net.features(x) for x in islice(each.mixed_batches(), BATCHES)])
            for each in (data.train, data.outliers)
        )
        descriptors = data.train.stream(lambda x: describe(basis, x)[0])
        state = embeddings.gaussians(embeddings.moments(descriptors, basis.classes), RIDGE)
        state |= self.fit_logit(basis, known.detach(), unknown.detach())
        spread = data.val.map(lambda x: terms(basis, state, *describe(basis, x))).std(0, correction=0)
        return state | {"scales": 1 / spread.clamp(min=1e-9)}

    def fit_logit(self, basis: Basis, known: Tensor, unknown: Tensor) -> dict[str, Tensor]:
        features = torch.cat([known, unknown])
        energy, features = -basis.head(features).logsumexp(1).detach().double().cpu(), features.double().cpu()
        mean, std = features[: len(known)].mean(0), features[: len(known)].std(0, correction=0)
        # A feature that is dead on the training images may well fire on others.
        std = std.clamp(min=1e-3 * float(std.mean()) + 1e-12)
        standard, energy = (features - mean) / std, energy - energy.mean()
        weight, bias = (each.requires_grad_() for each in (torch.zeros_like(mean), mean.new_zeros(())))

        def loss() -> Tensor:
            ours, theirs = (standard @ weight + bias + energy).tensor_split([len(known)])
            return softplus(ours).mean() + softplus(-theirs).mean() + self.penalty * weight.square().sum()

        with torch.enable_grad():
            fitted = Calibrator.minimise(loss, {"weight": weight, "bias": bias})
        return {"weight": (fitted["weight"] / std).to(known.device)}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        descriptor, features = describe(basis, x)
        score = terms(basis, basis.state, descriptor, features) @ basis.state["scales"]
        return Prediction.from_logits(basis.head(features)).with_score(score)


def terms(basis: Basis, state: Mapping[str, Tensor], descriptor: Tensor, features: Tensor) -> Tensor:
    energy = -basis.head(features).double().logsumexp(1)
    distance = embeddings.distances(descriptor, state).clamp(min=1e-12).log()
    return torch.stack([features.double() @ state["weight"] + energy, energy, distance], 1)


def describe(basis: Basis, x: Tensor) -> tuple[Tensor, Tensor]:
    """What the distance is taken over, and the features. Without feature maps, that is the features too."""
    moments, features = basis.net.channel_moments(x)
    # The root of the mean has the spread that suits a Gaussian.
    stages = [moments[name].abs().flatten(1).clamp(min=1e-12).sqrt() for name in basis.net.find_stages(x)]
    return normalize(torch.cat(stages or [features], 1)), features
