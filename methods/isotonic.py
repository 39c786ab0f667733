"""Isotonic regression (Zadrozny and Elkan, 2002), with one map for all classes, as in Zhang et al. (2020).

A rising function of p_k is fitted to whether k is the label, and the results are normalised. The parent's probabilities
are mixed in with the weight of `parent_weight` images, which keeps their order and leaves none near zero.

Zhang et al. do not normalise, and give the parent a share of only 1e-9. A label where the map is zero then adds over 20
to the summed NLL, which is common with few validation images.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bench import Calibrator, parameter


class Isotonic(Calibrator):
    name = "isotonic"
    label = "Isotonic regression"
    parent_weight: float = parameter(10.0, low=1e-9)

    def fit(self, log_probs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        from sklearn.isotonic import IsotonicRegression

        fitted = IsotonicRegression().fit(log_probs.exp().flatten(), one_hot(labels, log_probs.shape[1]).flatten())
        x, y = (torch.tensor(each, dtype=torch.float64) for each in (fitted.X_thresholds_, fitted.y_thresholds_))
        return {"x": x, "y": y, "share": x.new_tensor(self.parent_weight / (len(labels) + self.parent_weight))}

    def calibrate(self, log_probs: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        x, y, probs = state["x"], state["y"], log_probs.exp()
        right = torch.bucketize(probs, x).clamp(max=len(x) - 1)
        left = (right - 1).clamp(min=0)
        along = ((probs - x[left]) / (x[right] - x[left]).clamp(min=1e-300)).clamp(0, 1)
        return y[left].lerp(y[right], along).lerp(probs, state["share"]).log()
