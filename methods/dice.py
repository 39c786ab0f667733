"""DICE (Sun and Li, 2022): score = −ln Σ exp of the logits of a sparse head.

A weight is dropped if its product with the mean training feature is below the `quantile` of those products. The
probabilities are the network's own, where the authors' are those of the sparse head.

Standardised features have the mean 0, so that rounding would choose the weights. There we depart from the authors, and
multiply each class's weights by that class's own mean.
"""

from torch import Tensor

from bench import Basis, Detector, FitData, embeddings, tunable


class Dice(Detector):
    name = "dice"
    label = "DICE"
    quantile: float = tunable(0.9, low=0.1, high=0.99, limits=(0, 1))

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        counts, means = embeddings.class_means(data.train.stream(basis.net.features), basis.classes)
        weight, bias = basis.linear
        shares = counts / counts.sum()
        mean = shares @ means
        # After a ReLU nothing cancels, and the two sums are equal.
        if mean.abs().sum() < 0.1 * (shares @ means.abs()).sum():
            basis.notes.add("It ranks the weights by each class's mean feature, since the mean of all is nearly 0.")
            mean = means
        contributions = weight * mean
        return {"weight": weight * (contributions > contributions.quantile(self.quantile)), "bias": bias}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        sparse = features.double() @ basis.state["weight"].T + basis.state["bias"]
        return -sparse.logsumexp(1)
