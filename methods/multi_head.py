"""Several heads on a shared trunk (Lee et al., 2015). The loss is the mean of their cross-entropies.

Each head has a hidden layer, since linear ones would all reach the same optimum. Their probabilities are averaged.

The paper's TreeNets branch at a layer of one's choice, and copy the network from there on. A backbone here is any
network, known only by its features, so we branch at those and add the hidden layers.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Backbone, Batch, Family, Method, Prediction, parameter, tunable


class MultiHead(Method):
    name = "multi-head"
    label = "Multi-head"
    family = Family.ENSEMBLES
    gives = "probabilities, score, epistemic value"
    members: int = parameter(5, low=1, high=100, counts_passes=True)
    width: int = tunable(128, low=16, high=512, log=True, limits=(1, 8192))

    def adapt(self, net: Backbone) -> Backbone:
        features, classes = net.head.in_features, net.head.out_features
        heads = (
            nn.Sequential(nn.Linear(features, self.width), nn.ReLU(), nn.Linear(self.width, classes))
            for _ in range(self.members)
        )
        return net.replace_head(MeanOfHeads(heads))

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        return cross_entropy(each_head(net.head, net.features(batch.x)).flatten(0, 1), batch.y.repeat(self.members))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_members(each_head(net.head, net.features(x)).double().softmax(2))


class MeanOfHeads(nn.ModuleList):
    """The logits that derived rows see."""

    def forward(self, features: Tensor) -> Tensor:
        return each_head(self, features).mean(0)


def each_head(heads: nn.Module, features: Tensor) -> Tensor:
    return torch.stack([head(features) for head in heads.children()])
