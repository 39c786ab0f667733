"""Several rows' OOD scores as one: their mean, after each is standardised on the ID validation samples.

Detectors fail on different samples, so their mean is steadier than any one of them. The default parts read the logits,
the distance to the decision boundaries, two Gaussians, the span of the training features and the nearest of those. They
share one pass through the network. No OOD sample is used, and the probabilities are the first part's.

Its relatives are the sum of two distances in CombOOD (Rajasekaran et al., 2024), the combined p-values of Dadalto et
al. (2024) and of Magesh et al. (2023), and the sum of a residual and a logit score in ViM (Wang et al., 2022).
"""

import torch
from torch import Tensor

from bench import Basis, Derived, Family, FitData, Prediction


class Combined(Derived):
    name = "combined"
    label = "Combined"
    family = Family.FEATURE_DETECTORS
    cost = "one pass, and a search of the training set"
    scores: tuple[str, ...] = ("energy", "fdbd", "rmds", "mahalanobis-unit", "pnml", "nnguide-cosine")
    reads_train = False
    searches_train = True

    def parents(self) -> list[str]:
        """With another `of`, each part is derived from that row."""
        # A row that came twice, in any spelling, would be trained twice.
        parts = dict.fromkeys(each.lower().replace("_", "-") for each in self.scores)
        as_named = self.of == Derived.of
        return [each if as_named or "@" in each or each == self.of else f"{each}@{self.of}" for each in parts]

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        scores = data.val.map(lambda x: scores_of(basis.predictions(x)))
        deviations = scores.std(0, correction=0)
        # A part that is constant here, up to rounding, has no scale, and would drown the others.
        varies = deviations > 1e-6 * scores.abs().amax(0)
        return {"means": scores.mean(0), "weights": (1 / deviations).where(varies, 0) / len(deviations)}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        parts = basis.predictions(x)
        score = ((scores_of(parts) - basis.state["means"]) * basis.state["weights"]).sum(1)
        return Prediction(parts[0].probs, score, parts[0].aleatoric)


def scores_of(parts: list[Prediction]) -> Tensor:
    return torch.stack([each.score.double() for each in parts], 1)
