"""Multi-layer Mahalanobis (Lee et al., 2018), on the mean feature map of the stem and of each block.

M(x) is half the squared distance to the nearest class, under a covariance that the classes share. With a `step` ε, each
layer reads its own image x − ε · sign ∇M(x). The score is a weighted sum of the layers' M, and a logistic regression
of the OOD validation images against the known ones gives the weights.

The authors fit the weights, and choose ε, on a part of each OOD test set. We use the validation sets, and where the
selection allows no OOD images, the layers weigh the same. ε is 0, the first value of their grid, until it is tuned,
since a step costs two passes for each layer. With few images for each channel, the covariance is shrunk.

OpenOOD's MDSEns reads the stem alone: `stages=false`. Its step is .0028 of each channel's standard deviation, which on
CIFAR-10 is `step=0.0007`, to within 5% in each channel.
"""

import warnings
from collections.abc import Mapping
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from bench import Basis, Derived, Family, FitData, Prediction, embeddings, tunable

FOLDS = 5


class MultiLayerMahalanobis(Derived):
    name = "mahalanobis-layers"
    label = "Mahalanobis, all stages"
    family = Family.MAP_DETECTORS
    cost = "one pass, and statistics of each stage"
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True)
    step: float = tunable(0.0, low=0.0, high=0.01, limits=(0, 1), grid=(0, 0.0005, 0.001, 0.0014, 0.002, 0.005, 0.01))
    stages: bool = True
    """Whether to read the stages as well as the stem."""
    needs_pixels = needs_maps = reads_moments = True

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        widths: list[int] = []

        def joined(x: Tensor) -> Tensor:
            means, _ = self.read(basis, x)
            widths[:] = [each.shape[1] for each in means]
            return torch.cat(means, 1)

        found = embeddings.moments(data.train.stream(joined), basis.classes)
        state: dict[str, Tensor] = {}
        for layer, ends in enumerate(pairwise(accumulate(widths, initial=0))):
            fitted = embeddings.gaussians(found.part(*ends), self.ridge)
            state |= {f"{layer}.{name}": each for name, each in fitted.items()}
        if len(widths) == 1 or data.val_ood is None or min(len(data.val.labels), len(data.val_ood.labels)) < FOLDS:
            return state | {"weights": found.means.new_ones(len(widths))}
        known, unknown = (each.map(lambda x: self.distances(basis, state, x)[0]) for each in (data.val, data.val_ood))
        return state | {"weights": regression_weights(known, unknown)}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        distances, features = self.distances(basis, basis.state, x)
        return Prediction.from_logits(basis.head(features)).with_score(distances @ basis.state["weights"])

    def distances(self, basis: Basis, state: Mapping[str, Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        """M as N×layers, and the features of the unchanged images."""

        def measure(x: Tensor) -> tuple[list[Tensor], Tensor]:
            means, features = self.read(basis, x)
            return [embeddings.distances(each, state, f"{layer}.") / 2 for layer, each in enumerate(means)], features

        if not self.step:
            found, features = measure(x)
            return torch.stack(found, 1), features
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            found, features = measure(x)
            slopes = [torch.autograd.grad(each.sum(), x, retain_graph=True)[0] for each in found]
        found = [measure(x.detach() - self.step * slope.sign())[0][layer] for layer, slope in enumerate(slopes)]
        return torch.stack(found, 1), features.detach()

    def read(self, basis: Basis, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's mean map, and the features. A network without a stem starts at its first block."""
        moments, features = basis.net.channel_moments(x)
        layers = [name for name in ("", *basis.net.find_blocks(x)) if name in moments]
        return [moments[name][:, 0] for name in (layers if self.stages else layers[:1])], features


def regression_weights(known: Tensor, unknown: Tensor) -> Tensor:
    """The strength of the penalty is chosen by cross-validation."""
    from sklearn.linear_model import LogisticRegressionCV

    distances, is_unknown = torch.cat([known, unknown]).cpu().numpy(), [0] * len(known) + [1] * len(unknown)
    # The weakest penalties do not converge on sets that can be told apart, and newer releases announce new defaults.
    with warnings.catch_warnings(action="ignore"):
        fitted = LogisticRegressionCV(cv=FOLDS, scoring="accuracy").fit(distances, is_unknown)
    return known.new_tensor(fitted.coef_[0])
