"""Simplified Hopfield energy, SHE (Zhang et al., 2023): score = −f · m_ŷ.

The pattern m_k is the mean feature of the correctly classified training images of class k. Where there is none, the
authors' code has no pattern, and we take the mean of all the class's images.
"""

import torch
from torch import Tensor

from bench import Basis, Detector, FitData, embeddings


class SimplifiedHopfield(Detector):
    name = "she"
    label = "SHE"

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        # The wrongly classified images count as K further classes.
        stream = data.train.stream(basis.net.features)
        batches = ((f, y + basis.classes * (basis.head(f).argmax(1) != y)) for f, y in stream)
        counts, means = embeddings.class_means(batches, 2 * basis.classes)
        right, wrong = means.chunk(2)
        return {"patterns": torch.where(counts[: basis.classes, None] > 0, right, wrong)}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        return -(features * basis.state["patterns"][logits.argmax(1)]).sum(1)
