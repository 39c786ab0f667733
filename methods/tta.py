"""Test-time augmentation (Ashukha et al., 2020): the mean of the parent's probabilities over views of the image.

The authors draw the views from the augmentation that the network was trained with. On CIFAR that is a random crop from
an image with a black border, and a random flip: `crops=100`, `shift=0.125` and `flip=true`. We draw those views once,
without repeats, for all images, so that an image always gets the same answer.

Our default is milder on purpose. The default recipe has no augmentation, and a network that was trained without it
fails on such views, above all on mirrored digits. With `crops=0` the views are the image and its four shifts by the
share `shift` of its side, with the edge repeated. `flip` adds their mirror images.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from bench import Basis, Derived, Family, Prediction, parameter, tunable


class Tta(Derived):
    name = "tta"
    label = "Test-time augmentation"
    family = Family.ENSEMBLES
    cost = "5 passes"
    gives = "probabilities, score, epistemic value"
    shift: float = tunable(0.03, low=0.02, high=0.125, limits=(0, 0.5), retrain=False)
    flip: bool = False
    crops: int = parameter(0, low=0, retrain=False)
    needs_pixels = True

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        height, width = x.shape[2:]
        reach = round(self.shift * height)
        padded, members = pad(x, (reach,) * 4, mode="constant" if self.crops else "replicate"), []
        for mirrored, (top, left) in self.views(reach):
            view = padded[:, :, top : top + height, left : left + width]
            members.append(basis.predictions(view.flip(3) if mirrored else view)[0].probs)
        return Prediction.from_members(torch.stack(members))

    def views(self, reach: int) -> list[tuple[bool, tuple[int, int]]]:
        """Whether each is mirrored, and its corner in the padded image."""
        mirrors = (False, True) if self.flip else (False,)
        if not self.crops:
            steps = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)]
            return list(product(mirrors, [(down * reach, right * reach) for down, right in steps]))
        places = range(2 * reach + 1)
        every = list(product(mirrors, product(places, places)))
        return [every[each] for each in np.random.RandomState(0).permutation(len(every))[: self.crops]]
