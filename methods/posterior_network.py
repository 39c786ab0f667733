"""Posterior Network (Charpentier et al., 2020): each class's evidence is its density in a small latent space.

α_c = 1 + N_c · p(z | c), where z is a batch-normalised projection of the features, N_c the class's size, and p a
flow of radial layers. The loss is ψ(α₀) − ψ(α_y) − λ · H[Dir(α)]. The score and the epistemic value are K / α₀.

The authors are given N_c. We count it during the first epoch, starting from one so that its logarithm is finite.

`shift` is our addition, and is off by default. It starts each class's flow with a learned shift. Radial layers start
near the identity, so in a training of very few steps the classes are otherwise still much alike.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from bench import Backbone, Batch, Family, Method, Prediction, dirichlet, parameter, tunable


class PosteriorNetwork(Method):
    name = "posterior-network"
    label = "Posterior Network"
    family = Family.DIRICHLET
    gives = "probabilities, score, epistemic value"
    latent_size: int = tunable(6, low=2, high=16, limits=(1, 64))
    flow_layers: int = parameter(6, low=0, high=64)
    entropy_weight: float = tunable(1e-5, low=1e-7, high=1e-3, log=True, limits=(0, 1))
    shift: bool = False

    def adapt(self, net: Backbone) -> Backbone:
        # Without layers, only a shift can tell the classes apart.
        shift = self.shift or self.flow_layers == 0
        flows = RadialFlows(net.head.out_features, self.latent_size, self.flow_layers, shift)
        net.register_buffer("class_sizes", torch.ones(net.head.out_features))
        latent = [nn.Linear(net.head.in_features, self.latent_size, bias=False), nn.BatchNorm1d(self.latent_size)]
        return net.replace_head(nn.Sequential(*latent, flows))

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        log_alpha = softplus(log_evidence(net, batch.x).double())
        alpha = log_alpha.exp()
        expected_nll = alpha.sum(1).digamma() - alpha.gather(1, batch.y[:, None])[:, 0].digamma()
        # The entropy is a constant less the divergence from the flat Dirichlet.
        return (expected_nll + self.entropy_weight * dirichlet.kl(log_alpha)).mean()

    def after_step(self, net: Backbone, batch: Batch) -> None:
        if batch.epoch == 1:
            net.get_buffer("class_sizes").add_(one_hot(batch.y, net.head.out_features).sum(0))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_log_evidence(log_evidence(net, x))


def log_evidence(net: Backbone, x: Tensor) -> Tensor:
    return net(x) + net.get_buffer("class_sizes").log()


class RadialFlows(nn.Module):
    """ln p(z | c) for each class. A layer maps z to z + β (z − z₀) / (α + ‖z − z₀‖) (Rezende and Mohamed, 2015)."""

    def __init__(self, classes: int, size: int, layers: int, shift: bool = False) -> None:
        super().__init__()
        self.shifts = nn.Parameter(torch.randn(classes, size)) if shift else nn.Buffer(torch.zeros(classes, size))
        self.centres, self.widths, self.strengths = (
            nn.Parameter((2 * torch.rand(layers, classes, width) - 1) / math.sqrt(size)) for width in (size, 1, 1)
        )

    def forward(self, z: Tensor) -> Tensor:
        z, size, log_slopes = z[:, None] - self.shifts, z.shape[1], z.new_zeros(1, self.centres.shape[1], 1)
        # β > −α keeps a layer invertible.
        alphas = softplus(self.widths) + 1e-4
        for centre, alpha, beta in zip(self.centres, alphas, softplus(self.strengths) + 1e-4 - alphas, strict=True):
            h = 1 / (alpha + (z - centre).norm(dim=2, keepdim=True))
            log_slopes = log_slopes + (size - 1) * (beta * h).log1p() + (alpha * beta * h**2).log1p()
            z = z + beta * h * (z - centre)
        return log_slopes[..., 0] - (z.square().sum(2) + size * math.log(2 * math.pi)) / 2
