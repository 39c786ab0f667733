"""Outlier Exposure (Hendrycks et al., 2019): cross-entropy on ID, plus λ · cross-entropy to the uniform on OOD.

This is the authors' training from scratch. They and OpenOOD draw two outliers for each ID image, where every method
here gets one. Each term is a mean, so its weight is the same, but outliers are a larger share of their batch norm's
statistics.
"""

from typing import Literal

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, Family, SoftmaxMethod, tunable


class OutlierExposure(SoftmaxMethod):
    name = "outlier-exposure"
    label = "Outlier Exposure"
    family = Family.OUTLIER_TRAINING
    cost = "one pass; twice the training"
    weight: float = tunable(0.5, low=0.01, high=5.0, log=True, limits=(0, 1e3))
    ood: Literal["av", "gen", "syn"] = "av"

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        id_logits, ood_logits = batch.joint(net)
        return cross_entropy(id_logits, batch.y) - self.weight * ood_logits.log_softmax(1).mean()
