"""AdaSCALE (Regmi, 2025): SCALE, with a quantile for each image that falls as its features prove less stable.

The pixels that matter least to the answer each take a step along its gradient, which turns the features f into f′. Then

    Q = λ · Σ |f′ − f| over the largest 1% of f  +  Σ max(f′, 0) over the largest 5% of f,

and the quantile goes from `high` to `low` as Q passes those of the validation images. With r as in `scale`, the score
is −ln Σ exp head(f · exp r). The variant "l" has the logits times r² instead.

The step is in standard deviations of each channel. The author takes those from the network's normalisation, and we from
the validation images. The shares are the paper's and OpenOOD's, and here each has at least one feature.
"""

from typing import Literal

import torch
from torch import Tensor

from bench import Basis, Derived, Family, FitData, Prediction, parameter, tunable

SHIFTING, CORRECTING = 0.01, 0.05


class AdaScale(Derived):
    name = "adascale"
    label = "AdaSCALE"
    family = Family.MAP_DETECTORS
    cost = "two passes and a gradient"
    low: float = tunable(0.75, low=0.6, high=0.9, limits=(0, 1), retrain=False, grid=(0.6, 0.75))
    high: float = tunable(0.85, low=0.65, high=0.99, limits=(0, 1), retrain=False, grid=(0.75, 0.85, 0.95))
    lam: float = parameter(10.0, low=0)
    step: float = parameter(0.5, low=0)
    pixel_share: float = parameter(0.05, low=0, high=1)
    variant: Literal["a", "l"] = parameter("a", retrain=False)
    needs_pixels = True
    reads_train = False

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        means = data.val.map(lambda x: torch.stack([x.mean((2, 3)), x.square().mean((2, 3))], 1)).mean(0)
        deviation = (means[1] - means[0].square()).clamp(min=1e-12).sqrt()[:, None, None]
        usual = data.val.map(lambda x: self.instability(basis, x, deviation)[1])
        return {"deviation": deviation, "usual": usual.sort().values}

    def instability(self, basis: Basis, x: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and Q."""
        with torch.enable_grad():
            features = basis.net.features(x := x.detach().requires_grad_())
            (slope,) = torch.autograd.grad(basis.head(features).amax(1).sum(), x)
        sizes, features = (slope * deviation).abs().flatten(1), features.detach()
        least = sizes.topk(int(self.pixel_share * sizes.shape[1]), largest=False, sorted=False).indices
        chosen = torch.zeros_like(sizes).scatter(1, least, 1).view(x.shape)
        moved = basis.net.features(x.detach() + self.step * deviation * chosen * slope.sign())
        shifting, correcting = (
            features.topk(max(1, int(share * features.shape[1]))).indices for share in (SHIFTING, CORRECTING)
        )
        shift = (moved - features).abs().gather(1, shifting).sum(1)
        return features, self.lam * shift + moved.relu().gather(1, correcting).sum(1)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        (features, instability), usual = self.instability(basis, x, basis.state["deviation"]), basis.state["usual"]
        # Without the margin, rounding would decide whether a validation image passes its own value.
        passed = torch.searchsorted(usual, instability * (1 + 1e-4), right=True).double() / len(usual)
        width, quantile = features.shape[1], self.high - passed * (self.high - self.low)
        kept = (width - (quantile * width).round().long()).clamp(min=1)
        sums = features.double().relu().sort(descending=True).values.cumsum(1)
        ratio = sums[:, -1:] / sums.gather(1, kept[:, None] - 1).clamp(min=1e-12)
        weight, bias = basis.linear
        product = features.double() @ weight.T
        scaled = product * ratio.clamp(max=100).exp() + bias if self.variant == "a" else (product + bias) * ratio**2
        return Prediction.from_logits(basis.head(features)).with_score(-scaled.logsumexp(1))
