"""A Laplace approximation of the last layer (Kristiadi et al., 2020), with the probit predictive.

The posterior over the head is N(θ, (H + δI)⁻¹), where H is the training loss's full Gauss–Newton matrix. The prior
precision δ maximises the marginal likelihood. With v the logits' variances, p = softmax(z / √(1 + πv / 8)), and the
score is 1 − max p. For a large head, H is Kronecker-factored (Ritter et al., 2018).

This is the form of the authors' library, laplace-torch (Daxberger et al., 2021); the 2020 paper samples the logits, and
tunes δ with noise images. The library factors H for any head, as `kronecker` does. We keep the exact H where it is
small enough, since the factors only approximate it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from bench import Basis, Derived, Family, FitData, Prediction

CHUNK = 2048
MOST_WEIGHTS = 6000


class Laplace(Derived):
    name = "laplace"
    label = "Last-layer Laplace"
    family = Family.POSTERIORS
    gives = "probabilities, score"
    kronecker: bool = False

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        classes, (weight, bias) = basis.classes, basis.linear
        size = weight.square().sum() + bias.square().sum()
        if self.kronecker or weight.numel() + classes > MOST_WEIGHTS:
            reason = "" if self.kronecker else ", for the size of the head"
            basis.notes.add(f"Its curvature is Kronecker-factored{reason}.")
            return factored(basis, data, size)
        features = data.train.map(basis.net.features)
        # H is zero outside the span of the inputs, which for few samples is far smaller than the head.
        inputs = with_bias(features[:CHUNK])
        whole = torch.eye(inputs.shape[1], dtype=inputs.dtype, device=inputs.device)
        span = torch.linalg.qr(inputs.T).Q if len(features) < min(CHUNK, len(whole)) else whole
        curvature = sum(gauss_newton(with_bias(part) @ span, basis.head(part)) for part in features.split(CHUNK))
        assert isinstance(curvature, Tensor)
        strengths = torch.linalg.eigvalsh(curvature)
        precision = best_prior(strengths.clamp(min=0), size)
        # With huge features, rounding makes eigenvalues more negative than the prior is positive.
        curvature.diagonal().add_(precision - 10 * strengths[0].clamp(max=0))
        covariance = torch.linalg.cholesky(curvature).cholesky_inverse().reshape(classes, span.shape[1], classes, -1)
        within = span @ covariance.diagonal(0, 0, 2).permute(2, 0, 1) @ span.T
        return {"covariances": within + (whole - span @ span.T) / precision, "prior_precision": precision}

    def head(self, basis: Basis, features: Tensor) -> Tensor:
        inputs, state = with_bias(features), basis.state
        if "covariances" in state:
            variances = (inputs @ state["covariances"] * inputs).sum(2).T
        else:
            variances = (inputs @ state["axes"]).square() @ state["variances"]
        return basis.head(features) / (1 + math.pi / 8 * variances).sqrt()

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_logits(self.head(basis, basis.net.features(x)))


def with_bias(features: Tensor) -> Tensor:
    return pad(features.double(), (0, 1), value=1)


def gauss_newton(inputs: Tensor, logits: Tensor) -> Tensor:
    """Σ (diag p − ppᵀ) ⊗ ffᵀ over the samples."""
    weighted = logits.double().softmax(1)[:, :, None] * inputs[:, None]
    return torch.block_diag(*(weighted.permute(1, 2, 0) @ inputs)) - weighted.flatten(1).T @ weighted.flatten(1)


def factored(basis: Basis, data: FitData, size: Tensor) -> dict[str, Tensor]:
    """H ≈ Σ ffᵀ ⊗ the mean of (diag p − ppᵀ), with one block for the weights and one for the bias."""
    of_inputs, of_outputs = torch.zeros_like(size), torch.zeros_like(size)
    for features, _ in data.train.stream(basis.net.features):
        inputs, p = with_bias(features), basis.head(features).double().softmax(1)
        of_inputs, of_outputs = of_inputs + inputs.T @ inputs, of_outputs + p.sum(0).diag() - p.T @ p
    first, axes = torch.linalg.eigh(torch.block_diag(of_inputs[:-1, :-1], of_inputs[-1:, -1:]))
    second, directions = torch.linalg.eigh(of_outputs / len(data.train.labels))
    strengths = first.clamp(min=0).outer(second.clamp(min=0))
    precision = best_prior(strengths, size)
    variances = (1 / (strengths + precision)) @ directions.square().T
    return {"axes": axes, "variances": variances, "prior_precision": precision}


def best_prior(strengths: Tensor, size: Tensor) -> Tensor:
    priors = torch.logspace(-4, 4, 321, dtype=torch.float64, device=size.device)
    return priors[torch.stack([prior * size + (strengths / prior).log1p().sum() for prior in priors]).argmin()]
