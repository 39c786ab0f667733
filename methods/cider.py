"""CIDER (Ming et al., 2023): classes that are compact and far apart on a sphere, and then k-NN on the features.

A small network projects the features to z of length 1. Each sample in turn draws its class's prototype μ towards its z:

    loss = w · (τ / 0.07) · cross-entropy(z·μ / τ, y)  +  mean over c of ln mean over d ≠ c of exp(μ_c·μ_d / τ).

The second term's gradient goes through those updates. The paper gives no probabilities; here they are softmax(z·μ / τ).

The authors train on two strongly augmented views of each image. We take the batch as it comes, so set `resized_crop`,
`flip` and `augment` to come near that. Their prototypes start at the untrained network's class means, and ours at 0.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from bench import Backbone, Batch, Family, FitData, Method, Prediction, embeddings, parameter, tunable

BASE_TEMPERATURE = 0.07


class Cider(Method):
    name = "cider"
    label = "CIDER"
    family = Family.DISTANCE_AWARE
    cost = "one pass, and a search of the training set"
    weight: float = tunable(2.0, low=0.5, high=4.0, log=True, limits=(0, 1e3))
    temperature: float = tunable(0.1, low=0.03, high=0.5, log=True, limits=(1e-3, 1e3))
    prototype_momentum: float = parameter(0.95, low=0, high=0.9999)
    width: int = parameter(128, low=2, high=8192)
    k: int = tunable(50, low=1, high=1000, log=True, retrain=False, grid=(50, 100, 200, 500, 1000))

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("known", torch.empty(0))
        return net.replace_head(Prototypes(net.head.in_features, self.width, net.head.out_features, self.temperature))

    def loss(self, net: Backbone, batch: Batch) -> dict[str, Tensor]:
        z, stored = normalize(net.head.get_submodule("project")(net.features(batch.x))), net.head.get_buffer("means")
        means = self.updated(stored.clone(), z.to(stored), batch.y)
        stored.copy_(means.detach())
        compactness = cross_entropy(z @ means.detach().T / self.temperature, batch.y)
        others = (means @ means.T / self.temperature).fill_diagonal_(-math.inf)
        dispersion = others.logsumexp(1).mean() - math.log(len(means) - 1)
        return {
            "compactness": self.weight * self.temperature / BASE_TEMPERATURE * compactness,
            "dispersion": dispersion,
        }

    def updated(self, means: Tensor, z: Tensor, y: Tensor) -> Tensor:
        """All classes take their first sample together, then their second, and so on."""
        turns = one_hot(y, len(means)).cumsum(0).gather(1, y[:, None])[:, 0] - 1
        queues = z.new_zeros(int(turns.max()) + 1, *means.shape).index_put((turns, y), z)
        for samples, has_one in zip(queues, queues.any(2, keepdim=True), strict=True):
            means = normalize(samples.lerp(means, self.prototype_momentum)).where(has_one, means)
        return means

    def finish(self, net: Backbone, data: FitData) -> None:
        net.register_buffer("known", data.train.map(lambda x: normalize(net.features(x))))

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        features, known = net.features(x), net.get_buffer("known")
        unit, k = normalize(features), embeddings.neighbours(self.k, len(known), net.head.out_features, set())
        neighbour = known[embeddings.nearest(unit, known, k)[1][:, -1]]
        return Prediction.from_logits(net.head(features)).with_score((unit.double() - neighbour).norm(dim=1))


class Prototypes(nn.Module):
    def __init__(self, features: int, width: int, classes: int, temperature: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(features, features), nn.ReLU(), nn.Linear(features, width))
        self.means, self.temperature = nn.Buffer(torch.zeros(classes, width)), temperature

    def forward(self, features: Tensor) -> Tensor:
        return normalize(self.project(features)) @ self.means.T / self.temperature
