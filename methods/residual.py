"""The residual of ViM alone (Wang et al., 2022).

Features are measured from the origin o = −W⁺b, and the score is the length of what lies outside the training set's
principal subspace. OpenOOD fits 512 dimensions on the validation set instead: `principal=512` and `fit_on="val"`.

As in `vim`, we give the default subspace at most one dimension for five images, since more would fit their noise. If
the features span no more than the subspace, it gets half of their span, so that a residual is left.
"""

from typing import Literal

from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class Residual(Detector):
    name = "residual"
    label = "Residual"
    # The principal subspace's dimension or, below 1, its share of the features. None gives the authors' rule: half of
    # the features, but 512 from 768 features on, and 1,000 from 2,048 on.
    principal: float | None = tunable(None, low=0.05, high=0.9, limits=(0, 1e6))
    fit_on: Literal["train", "val"] = "train"

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        origin = embeddings.origin(*basis.linear)
        images = data.val if self.fit_on == "val" else data.train
        found = embeddings.moments(images.stream(basis.net.features), basis.classes)
        minor = embeddings.minor_axes(found.about(origin), self.principal, found.count, basis.notes)
        return {"origin": origin, "minor": minor}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        return ((features - basis.state["origin"]) @ basis.state["minor"]).norm(dim=1)
