"""A Laplace approximation of the last layer (Kristiadi et al., 2020), with the probit predictive.

The posterior over the head is N(θ, (H + δI)⁻¹), where H is the training loss's full Gauss–Newton matrix. The prior
precision δ maximises the marginal likelihood. With v the logits' variances, p = softmax(z / √(1 + πv / 8)), and the
score is 1 − max p.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from bench import Basis, Derived, FitData, Prediction

CHUNK = 2048


class Laplace(Derived):
    name = "laplace"
    label = "Last-layer Laplace"

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        features, classes, head = data.train.map(basis.net.features), basis.classes, basis.net.head
        curvature = sum(gauss_newton(with_bias(part), basis.head(part)) for part in features.split(CHUNK))
        strengths, axes = torch.linalg.eigh(curvature)
        strengths = strengths.clamp(min=0)
        size = head.weight[:classes].square().sum() + head.bias[:classes].square().sum()
        priors = torch.logspace(-4, 4, 321, dtype=torch.float64, device=axes.device)
        precision = priors[(priors * size + (strengths / priors[:, None]).log1p().sum(1)).argmin()]
        covariance = ((axes / (strengths + precision)) @ axes.T).view(classes, -1, classes, len(axes) // classes)
        return {"covariances": covariance.diagonal(0, 0, 2).permute(2, 0, 1), "prior_precision": precision}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        features = basis.net.features(x)
        inputs = with_bias(features)
        variances = (inputs @ basis.state["covariances"] * inputs).sum(2).T
        return Prediction.from_logits(basis.head(features) / (1 + math.pi / 8 * variances).sqrt())


def with_bias(features: Tensor) -> Tensor:
    return pad(features.double(), (0, 1), value=1)


def gauss_newton(inputs: Tensor, logits: Tensor) -> Tensor:
    """Σ (diag p − ppᵀ) ⊗ ffᵀ over the samples."""
    weighted = logits.double().softmax(1)[:, :, None] * inputs[:, None]
    return torch.block_diag(*(weighted.permute(1, 2, 0) @ inputs)) - weighted.flatten(1).T @ weighted.flatten(1)
