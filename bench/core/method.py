"""The contract of a trained method."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench.common.errors import BenchError
from bench.core.backbone import Backbone
from bench.core.derived import FitData
from bench.core.families import Family
from bench.core.plugin import Parameterised
from bench.core.prediction import Prediction


class Batch:
    """One training step's data. Samples are float32, N×C×H×W, and images lie in [0, 1].

    `epoch` and `step` count from 1. The whole training has `steps` steps, on `train_size` samples.
    """

    def __init__(
        self,
        x: Tensor,
        y: Tensor,
        x_ood: Tensor | None = None,
        epoch: int = 1,
        *,
        step: int = 1,
        steps: int = 1,
        train_size: int = 0,
    ) -> None:
        self.x, self.y, self._x_ood, self.epoch = x, y, x_ood, epoch
        self.step, self.steps, self.train_size = step, steps, train_size or len(x)

    @property
    def x_ood(self) -> Tensor:
        """One OOD sample for each of `x`."""
        if self._x_ood is None:
            raise BenchError('`loss` asks for OOD samples, but the method names no source. Add `ood = "av"` or "syn".')
        return self._x_ood

    def joint(self, net: nn.Module) -> tuple[Tensor, Tensor]:
        """The outputs for `x` and for `x_ood`, from one forward pass.

        In two passes, batch norm would standardise the OOD samples on their own and hide what sets them apart.
        """
        outputs = net(torch.cat([self.x, self.x_ood]))
        return outputs[: len(self.x)], outputs[len(self.x) :]


class Method(Parameterised):
    """A way to train a network and to read uncertainty from it. Annotated attributes are its parameters.

    The attributes below are read by the trainer. Assign one to fix it, or annotate it to make it a parameter.
    """

    _required: ClassVar[Sequence[str]] = ("loss", "predict")

    extra_outputs = 0
    """Outputs of the head beyond one for each class."""
    dropout = 0.0
    """The rate of the backbone's dropout layers."""
    grad_clip = float("inf")
    """The largest gradient norm."""
    ood = "none"
    """The source of `Batch.x_ood`: "gen" (a GAN), "av" (the pair's available samples), "syn" (procedural) or "none"."""
    keeps_last_epoch = False
    """Whether every selection gets the last epoch, as where the training's end makes an average or an ensemble."""
    is_plain_softmax = False
    """Whether a given network counts as its fit, and so keeps its head. A subclass does not inherit this."""

    def adapt(self, net: Backbone) -> Backbone:
        """Changes each newly built network. A method's state belongs in parameters or buffers that are added here."""
        return net

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        """The scalar to minimise."""
        raise NotImplementedError

    def rate_factor(self, batch: Batch) -> float | None:
        """What to multiply the recipe's `lr` by at this step, in place of its schedule. None keeps the schedule."""
        return None

    def after_step(self, net: Backbone, batch: Batch) -> None:
        """Called after each step of the optimiser, with gradients off."""

    def finish(self, net: Backbone, data: FitData) -> None:
        """Called once on each selection's weights, in eval mode and with gradients off.

        A buffer that `adapt` registered empty may be assigned a tensor of any shape here.
        """

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        """Called with the network in eval mode and gradients off."""
        raise NotImplementedError

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        """The prediction that chooses the epoch. Override it where `predict` is too slow, or needs `finish`."""
        return self.predict(net, x)


class SoftmaxMethod(Method):
    """Minimises the cross-entropy and predicts the softmax, unless a subclass overrides one of the two."""

    _required = ()
    family = Family.SOFTMAX

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        return cross_entropy(net(batch.x), batch.y)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
