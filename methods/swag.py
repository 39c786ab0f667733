"""SWA-Gaussian (Maddox et al., 2019): a Gaussian over the weights, from the last part of the training's path.

After the share `start` of the steps, the learning rate stays at `rate` times the recipe's, and R = `rank` evenly spaced
weight vectors are kept. They have the mean μ and the variances σ², and D has each one's deviation from the mean of
those up to it. A member is

    μ + √`scale` · (σ ∘ z₁ + D z₂ / √(R − 1)),  with z₁ and z₂ standard normal.

The members are drawn once, each gets its own batch norm statistics, and their probabilities are averaged.

The authors collect a vector in each of the last 139 of 300 epochs, and keep the last R deviations. We collect R in
all, and start later, since our recipes have fewer epochs and a network is far from trained halfway through them.
They lower SGD's initial rate to between 0.1 and 0.5 of it. We keep `rate` at 1, for the reason given in `swa`.
"""

import math

import torch
from torch import Tensor

from bench import Backbone, Batch, Family, FitData, Prediction, SoftmaxMethod, parameter, tunable, weights


class Swag(SoftmaxMethod):
    name = "swag"
    label = "SWAG"
    family = Family.POSTERIORS
    cost = "30 passes"
    gives = "probabilities, score, epistemic value"
    start: float = tunable(0.75, low=0.3, high=0.95, limits=(0, 0.999))
    rate: float = tunable(1.0, low=0.1, high=3.0, log=True, limits=(0, 100))
    scale: float = tunable(0.5, low=0.05, high=2.0, log=True, limits=(0, 100))
    rank: int = parameter(20, low=2, high=200)
    members: int = parameter(30, low=1, high=200, counts_passes=True)
    keeps_last_epoch = True

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("path", weights.vector(net).repeat(self.rank, 1))
        net.register_buffer("members", torch.empty(0))
        return net

    def rate_factor(self, batch: Batch) -> float | None:
        return self.rate if batch.step > self.start * batch.steps else None

    def after_step(self, net: Backbone, batch: Batch) -> None:
        first = math.floor(self.start * batch.steps)
        before, now = ((step - first) * self.rank // (batch.steps - first) for step in (batch.step - 1, batch.step))
        if now > before >= 0:
            net.get_buffer("path")[before:now] = weights.vector(net)

    def finish(self, net: Backbone, data: FitData) -> None:
        path, members = net.get_buffer("path"), []
        mean, std = path.mean(0), path.std(0, correction=0)
        counts = torch.arange(1, self.rank + 1, device=path.device)
        deviations = path - path.cumsum(0) / counts[:, None]
        # The last vector is the mean, which the network keeps for the rows that are derived from it.
        for scale in [*[self.scale] * self.members, 0]:
            low_rank = torch.randn_like(path[:, 0]) @ deviations / math.sqrt(self.rank - 1)
            weights.load(net, mean + math.sqrt(scale) * (std * torch.randn_like(std) + low_rank))
            weights.refresh_batch_norm(net, data.train.mixed_batches())
            members.append(weights.vector(net))
        net.register_buffer("members", torch.stack(members[:-1]))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_members(weights.outputs(net, net.get_buffer("members"), x).double().softmax(2))

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
