"""The regret of predictive normalised maximum likelihood, pNML (Bibas et al., 2021).

With features of length 1, p their softmax, h = fᵀ(XᵀX)⁻¹f over the training features X, and g = h / (1 + h):

    score = ln Σ p / (p + (1 − p) p^g) / ln K.

The probabilities that are reported are the network's own.

The authors' code takes the pseudo-inverse, which ignores the part of f that lies outside the training features' span.
We add a small ridge, so that such a part raises the regret, and we shrink XᵀX where the images are few.
"""

import math

from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings


class Pnml(Detector):
    name = "pnml"
    label = "pNML"

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        found = embeddings.moments(data.train.stream(lambda x: normalize(basis.net.features(x))), basis.classes)
        return {"whitening": embeddings.whitening(found.about(0), found.count, ridge=1e-6) / math.sqrt(found.count)}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        unit = normalize(features)
        leverage = (unit.double() @ basis.state["whitening"]).square().sum(1, keepdim=True)
        p = basis.head(unit).double().softmax(1).clamp(min=1e-300)
        regret = (p / (p + (1 - p) * p ** (leverage / (1 + leverage)))).sum(1).log()
        return regret / math.log(basis.classes)
