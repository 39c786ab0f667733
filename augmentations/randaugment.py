"""RandAugment (Cubuk et al., 2020), by torchvision: a few distortions of one strength, drawn from fourteen.

The defaults are torchvision's, with a bilinear filter. OpenOOD has one operation at the magnitude 14. torchvision
distorts all images of a call alike, so `together` images of the shuffled batch share each draw. With 1 each has its
own, at several times the cost.
"""

import torch
from torch import Tensor

from bench import Augmentation, Batch, parameter


class RandAugment(Augmentation):
    name = "randaugment"
    label = "RandAugment"
    operations: int = parameter(2, low=0, high=32)
    magnitude: int = parameter(9, low=0, high=30)
    together: int = parameter(8, low=1)

    def augment(self, batch: Batch) -> Batch:
        from torchvision.transforms import v2

        transform = v2.RandAugment(self.operations, self.magnitude, interpolation=v2.InterpolationMode.BILINEAR)

        def distorted(x: Tensor) -> Tensor:
            return torch.cat([transform(each) for each in (255 * x).round().byte().split(self.together)]) / 255

        return batch.map(distorted)
