"""Outlier odds: aleatoric and epistemic uncertainty from separate outputs of one pass, with no real OOD image.

The K class logits z are trained by plain cross-entropy, and give p and the aleatoric value. Two more logits, o₁ for
procedural images and o₂ for warped blends of those, compete with ln Σ exp z in a second cross-entropy, which asks only
what kind an image is. No label enters that, so wrong labels do not become evidence. With N training images,

    odds = (exp o₁ + w · exp o₂) / Σ exp z,    u_e = n₀ · odds / (n₀ · odds + N):

the chance that the image is an outlier, had n₀ of those been mixed into the training set.

Its relatives are the shared discriminator and the background class (Bitterwolf et al., 2022), several reject classes
(Mohseni et al., 2020), and evidence that grows with N, as in `posterior-network`.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, interpolate

from bench import Backbone, Batch, Family, FitData, Method, Prediction, parameter, tunable


class OutlierOdds(Method):
    name = "outlier-odds"
    label = "Outlier odds"
    family = Family.OUTLIER_TRAINING
    cost = "one pass; twice the training"
    gives = "probabilities, score, epistemic value"
    warp: bool = True
    # This is w. It is small, since blurred ID images resemble the blends.
    warp_weight: float = tunable(0.02, low=0.001, high=1.0, log=True, retrain=False)
    prior_count: float = parameter(1000.0, low=1e-6, retrain=False)
    extra_outputs = 2
    ood = "syn"

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("train_size", torch.ones(()))
        return net

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        count, share = len(batch.x), max(1, len(batch.x) // 4)
        parts = [batch.x, batch.x_ood[:share]]
        if self.warp and batch.x.shape[2] > 1:
            parts.append(warped(batch.x_ood[-share:]))
        logits, outliers = net(torch.cat(parts).contiguous(memory_format=torch.channels_last)).tensor_split([-2], 1)
        kind = torch.cat([batch.y.new_full((len(part),), number) for number, part in enumerate(parts)])
        losses = cross_entropy(torch.cat([logits.logsumexp(1, keepdim=True), outliers], 1), kind, reduction="none")
        return cross_entropy(logits[:count], batch.y) + (losses[:count].mean() + losses[count:].mean()) / 2

    def finish(self, net: Backbone, data: FitData) -> None:
        net.get_buffer("train_size").fill_(len(data.train.labels))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        outputs = net(x).double()
        logits, outliers = outputs[:, :-2], outputs[:, -2:]
        weighted = torch.cat([outliers[:, :1], outliers[:, 1:] + math.log(self.warp_weight)], 1)
        log_odds = weighted.logsumexp(1) - logits.logsumexp(1) + (self.prior_count / net.get_buffer("train_size")).log()
        plain = Prediction.from_logits(logits)
        return Prediction(plain.probs, log_odds, plain.aleatoric, log_odds.sigmoid())


def warped(x: Tensor) -> Tensor:
    """Each image under a random linear map, blended with the next one through a smooth random mask."""
    maps = torch.cat([torch.randn(len(x), 2, 2, device=x.device) / 2, x.new_zeros(len(x), 2, 1)], 2)
    x = grid_sample(x, affine_grid(maps, list(x.shape), False), padding_mode="reflection", align_corners=False)
    mask = interpolate(torch.randn(len(x), 1, 3, 3, device=x.device), x.shape[2:], mode="bilinear", align_corners=True)
    return x.lerp(x.roll(1, 0), (3 * mask).sigmoid())
