"""RotPred (Hendrycks et al., 2019): four more outputs name the quarter turn by which an image was rotated.

The loss is the classes' cross-entropy on the upright image, plus the rotations' on all four. The score is that second
cross-entropy, less KL(uniform ‖ p). It needs images that have an upright, and that do not resemble their own turns.

This is OpenOOD's form, in nats where it has bits. The authors weigh the rotations by 0.5 in training.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench import Batch, Family, Method, Prediction, tunable


class RotPred(Method):
    name = "rotpred"
    label = "RotPred"
    family = Family.SOFTMAX
    cost = "4 passes; four times the training"
    weight: float = tunable(1.0, low=0.1, high=10.0, log=True, limits=(0, 1e3))
    extra_outputs = 4
    needs_pixels = True

    def loss(self, net: nn.Module, batch: Batch) -> dict[str, Tensor]:
        logits, rotation_losses = on_rotations(net, batch.x)
        classes = nn.functional.cross_entropy(logits, batch.y)
        return {"classes": classes, "rotations": self.weight * rotation_losses.mean()}

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        logits, rotation_losses = on_rotations(lambda turned: net(turned).double(), x)
        from_uniform = -logits.log_softmax(1).mean(1) - math.log(logits.shape[1])
        return Prediction.from_logits(logits).with_score(rotation_losses - from_uniform)


def on_rotations(net: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """The class logits of the upright images, and each image's mean cross-entropy over its four rotations."""
    turned = torch.cat([x.rot90(turns, (2, 3)) for turns in range(4)]).contiguous(memory_format=torch.channels_last)
    outputs = net(turned).unflatten(0, (4, -1))
    return outputs[0, :, :-4], -outputs[:, :, -4:].log_softmax(2).diagonal(dim1=0, dim2=2).mean(1)
