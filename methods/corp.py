"""CoRP (Fang et al., 2024): the reconstruction error of a PCA on random Fourier features.

The features, at length 1, become φ(f) = √(2/M) · cos(Ωf + u), with Ω ~ N(0, 2γ) and u uniform. That approximates a
Gaussian kernel. The score is the length of the centred φ outside the main axes that explain the share `explained` of
the training variance. The defaults are the authors' for CIFAR-10. For ImageNet they have M = 4,096, γ = 3 and the share
0.5.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from bench import Basis, Detector, FitData, parameter, tunable


class Corp(Detector):
    name = "corp"
    label = "CoRP"
    cost = "one pass, and 2,048 random features"
    random_features: int = parameter(2048, low=2, high=16_384)
    gamma: float = tunable(2.0, low=0.25, high=8.0, log=True, limits=(1e-6, 1e3), grid=(1, 2, 3))
    explained: float = tunable(0.8, low=0.5, high=0.95, limits=(0.01, 0.999), grid=(0.5, 0.7, 0.8))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        size, count, device = self.random_features, len(data.train.labels), data.train.labels.device
        frequencies = math.sqrt(2 * self.gamma) * torch.randn(size, basis.net.head.in_features)
        state = {"frequencies": frequencies.to(device), "phases": 2 * math.pi * torch.rand(size).to(device)}

        def mapped(x: Tensor) -> Tensor:
            return fourier(basis.net.features(x), state)

        mean = data.train.map(lambda x: mapped(x).sum(0, keepdim=True)).sum(0) / count
        if count < size:
            # The samples themselves are then the smaller matrix.
            _, lengths, axes = torch.linalg.svd(data.train.map(mapped) - mean, full_matrices=False)
            variances, axes = lengths.square(), axes.T
        else:
            scatter = mean.new_zeros(size, size)
            for centred, _ in data.train.stream(lambda x: mapped(x) - mean):
                scatter.addmm_(centred.T, centred)
            variances, axes = (each.flip(-1) for each in torch.linalg.eigh(scatter))
        kept = int((variances.cumsum(0) < self.explained * variances.sum()).sum()) + 1
        return state | {"mean": mean, "axes": axes[:, :kept]}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        centred = fourier(features, basis.state) - basis.state["mean"]
        inside = centred @ basis.state["axes"]
        return (centred.square().sum(1).double() - inside.square().sum(1)).clamp(min=0).sqrt()


def fourier(features: Tensor, state: Mapping[str, Tensor]) -> Tensor:
    angles = linear(normalize(features), state["frequencies"], state["phases"])
    return angles.cos() * math.sqrt(2 / angles.shape[1])
