"""OpenMax (Bendale and Boult, 2016): the log-probability of an added class "unknown".

Each class has the mean logits of its correctly classified training images, and an extreme-value distribution of the
`tail` largest distances from them. Each of an image's `top` logits gives the share (1 − rank / top) · CDF(distance) to
the unknown class. The distance "eucos" is the cosine distance plus 1/200 of the Euclidean one.

The distribution is Gumbel's, which is what the authors' Weibull comes to, since their library shifts the distances by
10,000. We differ from them in three ways. Logits that lie far below 0, such as log-probabilities, are centred, or the
score would be upside down. Classes with few images share one tail. And the probabilities are the network's own.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from bench import Basis, Derived, Family, FitData, Prediction, embeddings, tunable


class OpenMax(Derived):
    name = "openmax"
    label = "OpenMax"
    family = Family.LOGIT_DETECTORS
    # OpenOOD takes the Euclidean distance, and the top 3.
    distance: Literal["eucos", "euclidean"] = "eucos"
    tail: int = tunable(20, low=5, high=200, log=True, limits=(2, 1e6))
    top: int = tunable(10, low=1, high=10, limits=(1, 1e6), retrain=False)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        logits, labels = data.train.map(basis.logits), data.train.labels
        centring = (embeddings.logit_offset(logits.amax(1).mean(), logits.mean()) != 0).double()
        means, distances = [], []
        for k in range(basis.classes):
            members = activations(logits[labels == k], centring)
            right = members[members.argmax(1) == k]
            members = right if len(right) > 1 else members
            means.append(members.mean(0))
            distances.append(self.between(members, means[-1]))
        if min(map(len, distances)) >= 5 * self.tail:
            fits = [gumbel(each, self.tail) for each in distances]
        else:
            # Otherwise the tail is most of a class, and every new image lies beyond it.
            basis.notes.add("The classes share one tail, since they have few training samples.")
            left_out = torch.cat([each * len(each) / max(1, len(each) - 1) for each in distances])
            fits = [gumbel(left_out, min(self.tail, max(3, len(left_out) // 10)))] * basis.classes
        location, scale = torch.tensor(fits, dtype=torch.float64, device=logits.device).T
        return {"centring": centring, "means": torch.stack(means), "location": location.clone(), "scale": scale.clone()}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        logits, state, top = basis.logits(x), basis.state, min(self.top, basis.classes)
        z = activations(logits, state["centring"])
        largest, classes = z.topk(top)
        distances = self.between(z[:, None], state["means"][classes])
        cdf = 1 - (-((distances - state["location"][classes]) / state["scale"][classes]).exp()).exp()
        given = largest * cdf * (1 - torch.arange(top, device=z.device) / top)
        revised = torch.cat([given.sum(1, keepdim=True), z.scatter(1, classes, largest - given)], 1)
        return Prediction.from_logits(logits).with_score(revised.log_softmax(1)[:, 0])

    def between(self, z: Tensor, mean: Tensor) -> Tensor:
        euclidean = (z - mean).norm(dim=-1)
        return euclidean if self.distance == "euclidean" else euclidean / 200 + 1 - cosine_similarity(z, mean, dim=-1)


def activations(logits: Tensor, centring: Tensor) -> Tensor:
    """The logits, less their mean where `centring` is 1."""
    return logits.double() - centring * logits.double().mean(1, keepdim=True)


def gumbel(distances: Tensor, count: int) -> tuple[float, float]:
    from scipy.stats import gumbel_l

    tail = distances.sort().values[-count:].cpu().numpy()
    return gumbel_l.fit(tail) if tail[-1] - tail[0] > 1e-6 else (tail[-1], 1.0)
