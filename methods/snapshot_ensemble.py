"""Snapshot ensembles (Huang et al., 2017): one training, whose learning rate falls on a cosine and restarts.

Each cycle starts at `peak` times the recipe's rate and ends in one member. Their probabilities are averaged.

The authors' example starts each cycle at twice SGD's usual rate. Our `peak` of 1 was chosen for Adam, on SVHN's
validation sets. A cycle here need not be whole epochs, so that any recipe has room for the members. Its first step has
the full rate, as in the paper; the authors' code is one step further along the cosine.
"""

import math

from torch import Tensor

from bench import Backbone, Batch, Family, Prediction, SoftmaxMethod, parameter, tunable, weights


class SnapshotEnsemble(SoftmaxMethod):
    name = "snapshot-ensemble"
    label = "Snapshot ensemble"
    family = Family.ENSEMBLES
    cost = "5 passes"
    gives = "probabilities, score, epistemic value"
    members: int = parameter(5, low=1, high=100, counts_passes=True)
    peak: float = tunable(1.0, low=0.5, high=5.0, log=True, limits=(0, 100))
    keeps_last_epoch = True

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("members", weights.vector(net).repeat(self.members, 1))
        return net

    def rate_factor(self, batch: Batch) -> float:
        phase = (batch.step - 1) * self.members % batch.steps / batch.steps
        return self.peak * (1 + math.cos(math.pi * phase)) / 2

    def after_step(self, net: Backbone, batch: Batch) -> None:
        before, now = (step * self.members // batch.steps for step in (batch.step - 1, batch.step))
        if now > before:
            net.get_buffer("members")[before:now] = weights.vector(net)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_members(weights.outputs(net, net.get_buffer("members"), x).double().softmax(2))

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
