"""AugMix (Hendrycks et al., 2020), by torchvision: a random blend of the image with several chains of distortions.

This is the augmentation alone, without the paper's consistency loss, and the defaults are torchvision's. OpenOOD has
the severity 1. `together` images of the shuffled batch share their chains, and each has weights of its own. With 1 each
has its own chains, at several times the cost.
"""

import torch
from torch import Tensor

from bench import Augmentation, Batch, parameter


class AugMix(Augmentation):
    name = "augmix"
    label = "AugMix"
    severity: int = parameter(3, low=1, high=10)
    chains: int = parameter(3, low=1, high=32)
    alpha: float = parameter(1.0, low=0.01, high=100)
    together: int = parameter(8, low=1)

    def augment(self, batch: Batch) -> Batch:
        from torchvision.transforms import v2

        transform = v2.AugMix(self.severity, self.chains, alpha=self.alpha)

        def blended(x: Tensor) -> Tensor:
            return torch.cat([transform(each) for each in (255 * x).round().byte().split(self.together)]) / 255

        return batch.map(blended)
