"""Virtual-logit matching (Wang et al., 2022).

Features are measured from the origin o = −W⁺b. Their residual r is what lies outside the training set's principal
subspace, and score = α ‖r‖ − ln Σ exp z, where α scales the mean training residual to the mean maximum logit.

We add some guards. The default subspace has at most one dimension for five images, since more would fit their noise
and inflate α. If the training features span no more than the subspace, it gets half of their span, so that a residual
is left. If the logits are so low that α would change its sign, α is taken from raised logits. W⁺ ignores singular
values that are only rounding.
"""

import torch
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class Vim(Detector):
    name = "vim"
    label = "ViM"
    # The principal subspace's dimension or, below 1, its share of the features. None gives the authors' rule: half of
    # the features, but 512 from 768 features on, and 1,000 from 2,048 on. The grid is OpenOOD's.
    principal: float | None = tunable(None, low=0.05, high=0.9, limits=(0, 1e6), grid=(256, 1000))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        origin = embeddings.origin(*basis.linear)
        found = embeddings.moments(data.train.stream(basis.net.features), basis.classes)
        minor = embeddings.minor_axes(found.about(origin), self.principal, found.count, basis.notes)

        def sizes(x: Tensor) -> Tensor:
            features = basis.net.features(x)
            logits = basis.head(features).double()
            return torch.stack([logits.amax(1), logits.mean(1), ((features - origin) @ minor).norm(dim=1)], 1)

        largest, mean, residual = data.train.map(sizes).mean(0)
        scale = (largest + embeddings.logit_offset(largest, mean)) / residual.clamp(min=1e-12)
        return {"origin": origin, "minor": minor, "scale": scale}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        residual = (features.double() - basis.state["origin"]) @ basis.state["minor"]
        return basis.state["scale"] * residual.norm(dim=1) - logits.double().logsumexp(1)
