"""Histogram binning (Zadrozny and Elkan, 2001), one class against the rest, as in Guo et al. (2017).

p_k becomes the share of class k among the validation images whose p_k is in the same bin, and the results are
normalised. Bins have equal widths, and include their upper edge.

The image's own p_k counts as `parent_weight` more images, so an empty bin changes nothing and no probability is zero.
The standard version has no such term: it gives zero in an empty bin, and so an infinite NLL.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bench import Calibrator, parameter, tunable


class HistogramBinning(Calibrator):
    name = "histogram-binning"
    label = "Histogram binning"
    bins: int = tunable(15, low=5, high=50, limits=(1, 1000))
    parent_weight: float = parameter(1.0, low=1e-9)

    def fit(self, log_probs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        bins, empty = self.bins_of(log_probs), log_probs.new_zeros(self.bins, log_probs.shape[1])
        hits = one_hot(labels, log_probs.shape[1]).double()
        return {"hits": empty.scatter_add(0, bins, hits), "counts": empty.scatter_add(0, bins, torch.ones_like(hits))}

    def calibrate(self, log_probs: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        hits, counts = (state[name].gather(0, self.bins_of(log_probs)) for name in ("hits", "counts"))
        return ((hits + self.parent_weight * log_probs.exp()) / (counts + self.parent_weight)).log()

    def bins_of(self, log_probs: Tensor) -> Tensor:
        return ((log_probs.exp() * self.bins).ceil().long() - 1).clamp(0, self.bins - 1)
