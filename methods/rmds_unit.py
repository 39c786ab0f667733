"""RMDS++ (Müller and Hein, 2025): the relative Mahalanobis distance of `rmds`, on features of length 1."""

from torch import Tensor
from torch.nn.functional import normalize

from .rmds import RelativeMahalanobis


class UnitRelativeMahalanobis(RelativeMahalanobis):
    name = "rmds-unit"
    label = "Relative Mahalanobis, unit length"

    def embedded(self, features: Tensor) -> Tensor:
        return normalize(features)
