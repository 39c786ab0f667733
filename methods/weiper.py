"""WeiPer+KLD (Granz et al., 2024): histograms of a sample's features, and of its logits under many perturbed heads.

Each head adds to every row of W a random vector of `distance` times that row's length. With D the symmetric KL
divergence from a sample's smoothed histogram to the mean histogram of the training set,

    score = D(features) + λ₁ · D(perturbed logits) − λ₂ · the heads' mean of max softmax.

The defaults are the authors' for CIFAR-10. We draw the heads once, as in the paper, where their postprocessor draws
them anew for each batch. Where they would not fit in memory, we take fewer.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, linear, normalize, pad

from bench import Basis, Detector, FitData, parameter, tunable

# What is added to each bin, for the features and for the logits.
FLOORS = (0.01, 0.025)
MOST_WEIGHTS = 1 << 25


class WeiPer(Detector):
    name = "weiper"
    label = "WeiPer"
    cost = "one pass, and 100 heads"
    heads: int = parameter(100, low=1, high=10_000)
    bins: int = parameter(100, low=2, high=10_000)
    distance: float = tunable(1.8, low=1.0, high=3.0, limits=(0, 100), grid=(1.8, 2.4))
    lam_logits: float = tunable(2.5, low=0.1, high=4.0, log=True, limits=(0, 1e3), retrain=False, grid=(0.1, 1, 2.5, 4))
    lam_softmax: float = tunable(0.1, low=0.1, high=5.0, log=True, limits=(0, 1e3), retrain=False, grid=(0.1, 1, 5))
    feature_smoothing: int = tunable(4, low=4, high=40, log=True, limits=(1, 1e3), retrain=False)
    logit_smoothing: int = tunable(15, low=15, high=40, log=True, limits=(1, 1e3), retrain=False)

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        weight, bias = (each.float() for each in basis.linear)
        if (heads := min(self.heads, max(1, MOST_WEIGHTS // weight.numel()))) < self.heads:
            basis.notes.add(f"It has {heads} perturbed heads, not {self.heads}, for their size.")
        noise = normalize(torch.randn(heads, *weight.shape), dim=2).to(weight.device)
        perturbed = weight + self.distance * weight.norm(dim=1, keepdim=True) * noise
        state = {"weight": perturbed.flatten(0, 1), "bias": bias.repeat(heads)}

        def spaces(x: Tensor) -> tuple[Tensor, Tensor]:
            return (features := basis.net.features(x)), linear(features, state["weight"], state["bias"])

        ends = data.train.map(lambda x: torch.stack([torch.stack(each.aminmax()) for each in spaces(x)])[None])
        ranges = torch.stack([ends[:, :, 0].amin(0), ends[:, :, 1].amax(0)], 1)
        sums = data.train.map(lambda x: torch.stack(list(map(self.histograms, spaces(x), ranges))).sum(1)[None])
        return state | {"ranges": ranges, "usual": sums.sum(0) / len(data.train.labels)}

    def histograms(self, values: Tensor, ends: Tensor) -> Tensor:
        """Each row's shares. Values outside the training set's range fall in no bin."""
        places = ((values - ends[0]) * (self.bins / (ends[1] - ends[0]).clamp(min=1e-12)) + 1).nan_to_num(0.0)
        counts = values.new_zeros(values.shape[0], self.bins + 2)
        counts = counts.scatter_add(1, places.clamp(0, self.bins + 1).long(), torch.ones_like(values))
        return counts[:, 1:-1].double() / values.shape[1]

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        state, widths = basis.state, (self.feature_smoothing, self.logit_smoothing)
        perturbed = linear(features, state["weight"], state["bias"])
        own = map(self.histograms, (features, perturbed), state["ranges"])
        of_features, of_logits = map(divergence, own, state["usual"], widths, FLOORS)
        confidence = perturbed.unflatten(1, (-1, basis.classes)).softmax(2).amax(2).mean(1)
        return of_features + self.lam_logits * of_logits - self.lam_softmax * confidence


def divergence(histograms: Tensor, usual: Tensor, width: int, floor: float) -> Tensor:
    padded = pad(histograms.float()[:, None], ((width - 1) // 2, width // 2), mode="replicate")
    own, usual = avg_pool1d(padded, width, 1)[:, 0].double() + floor, usual + floor
    own, usual = own / own.sum(1, keepdim=True), usual / usual.sum()
    return ((own - usual) * (own / usual).log()).sum(1)
