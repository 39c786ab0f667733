"""Stochastic weight averaging (Izmailov et al., 2018).

After the share `start` of the steps, the learning rate stays at `rate` times the recipe's, and the weights after each
step are averaged. Batch norm's statistics are then measured for the average, on at most 50 batches.

The authors average once an epoch, from between 0.54 and 0.8 of the training. We average at every step, so that a short
recipe has enough vectors too. Before that they lower SGD's high initial rate to between 0.1 and 0.5 of it. The default
recipe's rate is constant, and already one to end on, so `rate` is 1. Lower it for a recipe whose rate falls.
"""

import math

from bench import Backbone, Batch, Family, FitData, SoftmaxMethod, tunable, weights


class Swa(SoftmaxMethod):
    name = "swa"
    label = "SWA"
    family = Family.POSTERIORS
    start: float = tunable(0.75, low=0.3, high=0.95, limits=(0, 0.999))
    rate: float = tunable(1.0, low=0.1, high=3.0, log=True, limits=(0, 100))
    keeps_last_epoch = True

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("average", weights.vector(net))
        return net

    def rate_factor(self, batch: Batch) -> float | None:
        return self.rate if batch.step > self.start * batch.steps else None

    def after_step(self, net: Backbone, batch: Batch) -> None:
        if (count := batch.step - math.floor(self.start * batch.steps)) > 0:
            average = net.get_buffer("average")
            average += (weights.vector(net) - average) / count

    def finish(self, net: Backbone, data: FitData) -> None:
        weights.load(net, net.get_buffer("average"))
        weights.refresh_batch_norm(net, data.train.mixed_batches())
