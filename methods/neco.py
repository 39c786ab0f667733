"""NECO (Ben Ammar et al., 2024): score = −‖Pg‖ / ‖g‖, where g is the features, each standardised on the training set.

P projects on the principal axes of the training set's g. For transformers, the authors multiply the score by the
largest logit, as `max_logit` does. If the logits are so low that this would change its sign, we raise them all.
Where the classes are well separated, they advise against standardising, which `standardise=false` turns off. It also
magnifies the noise of features that are nearly dead.

The authors keep 100 axes by default. Under neural collapse each class adds an axis, so we keep `per_class` times the
number of classes, which is 100 on CIFAR-10. If the training features span no more than that, the score would be
constant, so we keep half of their span.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings, tunable


class Neco(Detector):
    name = "neco"
    label = "NECO"
    per_class: float = tunable(10.0, low=0.5, high=50.0, log=True, limits=(0.001, 1e3))
    max_logit: bool = False
    standardise: bool = True

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        found = embeddings.moments(data.train.stream(basis.net.features), basis.classes)
        covariance = found.about(found.mean)
        # A constant feature keeps its scale. Its variance is only rounding.
        variances = covariance.diagonal()
        std = variances.where((variances > 1e-12 * found.mean**2) & self.standardise, 1).sqrt()
        main, _ = embeddings.axes(covariance / std.outer(std), math.ceil(self.per_class * basis.classes))
        state = {"mean": found.mean, "std": std, "main": main}
        if self.max_logit:
            levels = (torch.stack([z.amax(1), z.mean(1)], 1) for z, _ in data.train.stream(basis.logits))
            state["offset"] = embeddings.logit_offset(*torch.cat(list(levels)).mean(0))
        return state

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        state = basis.state
        share = (normalize((features - state["mean"]) / state["std"]) @ state["main"]).norm(dim=1)
        weight = logits.amax(1) + state["offset"] if self.max_logit else 1
        return -share * weight
