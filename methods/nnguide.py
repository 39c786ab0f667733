"""NNGuide (Park et al., 2023): score = −E(x) · the mean of the k largest E(x_i) cos(f, f_i) over a bank of images x_i.

E is ln Σ exp z, and the bank is 1% of the training set. OpenOOD takes k = 100.

The authors draw the bank at random. We take evenly spaced images of each class, and at least ten, so that a small class
is not left out. If the logits are so low that E would change its sign, we raise them all by a constant.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings, parameter, tunable

LEAST_OF_A_CLASS = 10


class NnGuide(Detector):
    name = "nnguide"
    label = "NNGuide"
    cost = "one pass, and a search of the training set"
    k: int = tunable(10, low=1, high=100, log=True, limits=(1, 1000), retrain=False)
    # The bank's share of the training set.
    bank: float = parameter(0.01, low=0, high=1)
    # Whether a neighbour counts by its own E. Without that, the guidance is the plain cosine.
    scaled: bool = True

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        chosen, start, kept = in_bank(data.train.labels, self.bank), 0, []
        for batch, _ in data.train.stream(basis.net.features):
            kept.append(batch[chosen[start : start + len(batch)]])
            start += len(batch)
        features = torch.cat(kept)
        logits = basis.head(features)
        offset = embeddings.logit_offset(logits.amax(1).mean(), logits.mean())
        scale = logits.logsumexp(1, keepdim=True) + offset if self.scaled else 1
        return {"guides": normalize(features) * scale, "offset": offset}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        guidance = embeddings.nearest(normalize(features), basis.state["guides"], self.k)[0].double().mean(1)
        return -guidance * (logits.double().logsumexp(1) + basis.state["offset"])


def in_bank(labels: Tensor, share: float) -> Tensor:
    chosen = torch.zeros_like(labels, dtype=torch.bool)
    for members in labels.argsort(stable=True).split(labels.bincount().tolist()):
        count = min(len(members), max(LEAST_OF_A_CLASS, round(share * len(members))))
        chosen[members[torch.arange(count, device=labels.device) * len(members) // max(1, count)]] = True
    return chosen
