"""Deterministic Uncertainty Quantification (van Amersfoort et al., 2020): a kernel around each class's centroid.

K_c = exp(−‖W_c f − e_c‖² / 2nσ²), where e_c is a running mean of the class's W_c f, of n values. The loss is

    −mean over c of [y_c ln K_c + (1 − y_c) ln(1 − K_c)]  +  λ · (‖∇_x Σ_c K_c‖ − 1)².

The authors take that gradient by standardised pixels, so ours is multiplied by each channel's deviation in the batch.
The score is −ln max K_c. The paper gives no probabilities; here they are K_c / Σ K.

The authors' networks all have batch norm. One that has none gets it on its features, since all images would otherwise
start at one point, where the kernels learn little.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from bench import Backbone, Batch, Family, Method, Prediction, parameter, tunable

MOST_WEIGHTS = 1 << 24


class Duq(Method):
    name = "duq"
    label = "DUQ"
    family = Family.DISTANCE_AWARE
    cost = "one pass; six times the training"
    length_scale: float = tunable(0.1, low=0.05, high=1.0, log=True, limits=(1e-3, 1e3))
    penalty: float = tunable(0.5, low=0.05, high=1.0, log=True, limits=(0, 1e3))
    # By default it is the number of features, or less where W would be too large.
    centroid_size: int | None = parameter(None, low=1, high=4096)
    centroid_momentum: float = parameter(0.999, low=0, high=1)

    def adapt(self, net: Backbone) -> Backbone:
        width, classes = net.head.in_features, net.head.out_features
        size = self.centroid_size or min(width, math.ceil(MOST_WEIGHTS / (classes * width)))
        has_norm = any(isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d) for each in net.modules())
        norm = nn.Identity() if has_norm else nn.BatchNorm1d(width)
        return net.replace_head(Centroids(norm, width, classes, size, self.length_scale))

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        x = batch.x.detach().requires_grad_(self.penalty > 0)
        log_kernels = net(x)
        log_rest = (-log_kernels.clamp(max=-1e-7).expm1()).log()
        loss = -log_kernels.where(one_hot(batch.y, log_kernels.shape[1]) > 0, log_rest).mean()
        if not self.penalty:
            return loss
        (slopes,) = torch.autograd.grad(log_kernels.exp().sum(), x, create_graph=True)
        slopes = slopes * batch.x.std((0, 2, 3), correction=0, keepdim=True)
        return loss + self.penalty * (slopes.flatten(1).norm(dim=1) - 1).square().mean()

    def after_step(self, net: Backbone, batch: Batch) -> None:
        # The centroids are those of the network as it predicts.
        embedded = net.eval().head.get_submodule("embed")(net.features(batch.x))
        net.train()
        members = one_hot(batch.y, net.head.out_features).to(embedded.dtype)[:, :, None]
        for name, values in (("counts", members), ("sums", members * embedded)):
            net.head.get_buffer(name).lerp_(values.sum(0), 1 - self.centroid_momentum)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        log_kernels = net(x)
        return Prediction.from_logits(log_kernels).with_score(-log_kernels.amax(1))


class Centroids(nn.Module):
    """Gives ln K_c. The centroids start near the origin, with the weight of 13 images."""

    def __init__(self, norm: nn.Module, width: int, classes: int, size: int, length_scale: float) -> None:
        super().__init__()
        projection, self.length_scale = nn.Linear(width, classes * size, bias=False), length_scale
        nn.init.normal_(projection.weight, std=math.sqrt(2 / (classes * width)))
        self.embed = nn.Sequential(norm, projection, nn.Unflatten(1, (classes, size)))
        self.counts = nn.Buffer(torch.full((classes, 1), 13.0))
        self.sums = nn.Buffer(0.05 * self.counts * torch.randn(classes, size))

    def forward(self, features: Tensor) -> Tensor:
        return -(self.embed(features) - self.sums / self.counts).square().mean(2) / (2 * self.length_scale**2)
