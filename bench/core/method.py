"""The contract of a trained method."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar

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
    `index` has each sample's row among those.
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
        index: Tensor | None = None,
        pictures: Tensor | None = None,
    ) -> None:
        self.x, self.y, self._x_ood, self._pictures, self.epoch = x, y, x_ood, pictures, epoch
        self.step, self.steps, self.train_size = step, steps, train_size or len(x)
        self.index = torch.arange(len(x), device=x.device) if index is None else index

    @property
    def x_ood(self) -> Tensor:
        """One OOD sample for each of `x`."""
        if self._x_ood is None:
            raise BenchError('`loss` asks for OOD samples, but the method names no source. Add `ood = "av"` or "syn".')
        return self._x_ood

    @property
    def pictures(self) -> Tensor:
        """One picture for each of `x`, for an augmentation to mix in."""
        if self._pictures is None:
            raise BenchError(
                '`augment` asks for pictures, but the augmentation names no source. Add `pictures = "syn"`.'
            )
        return self._pictures

    def replace(self, **changes: Any) -> "Batch":
        """The same step with another `x`, `y`, `x_ood` or `index`."""
        return Batch(**{name.lstrip("_"): each for name, each in vars(self).items()} | changes)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """With `function` of `x`, and of any OOD samples too, or its marks alone would tell the two apart."""
        return self.replace(x=function(self.x), x_ood=None if self._x_ood is None else function(self._x_ood))

    def joint(self, net: nn.Module) -> tuple[Tensor, Tensor]:
        """The outputs for `x` and for `x_ood`, from one forward pass.

        In two passes, batch norm would standardise the OOD samples on their own and hide what sets them apart.
        """
        outputs = net(torch.cat([self.x, self.x_ood]))
        return outputs[: len(self.x)], outputs[len(self.x) :]


Loss = Tensor | Mapping[str, Tensor]
"""One number, or named parts that are summed."""


def loss_parts(loss: object) -> dict[str, Tensor]:
    """The whole loss under `train_loss`, and each part under `train_loss/NAME`, as a fit's history has them."""
    parts: Mapping[str, Any] = loss if isinstance(loss, Mapping) else {"": loss}
    wrong = [name for name, each in parts.items() if not (isinstance(each, Tensor) and each.numel() == 1)]
    if wrong and parts is loss:
        raise BenchError(
            f"the part {wrong[0]!r} of `loss` must be one number as a tensor. A step may leave a part out."
        )
    if wrong or not parts:
        raise BenchError(
            "`loss` must return one number as a tensor, or a dict of such. Take the `.mean()` of the batch."
        )
    if isinstance(loss, Tensor):
        return {"train_loss": loss.reshape(())}
    named = {f"train_loss/{name}": each.reshape(()) for name, each in parts.items()}
    return {"train_loss": reduce(torch.add, named.values())} | named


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
    keeps_weights = True
    """Whether `adapt` leaves the body's weights as they are. If not, the method cannot fine-tune a network."""
    is_plain_softmax = False
    """Whether a given network counts as its fit, and so keeps its head. A subclass does not inherit this."""

    def adapt(self, net: Backbone) -> Backbone:
        """Changes each newly built network. A method's state belongs in parameters or buffers that are added here."""
        return net

    def loss(self, net: Backbone, batch: Batch) -> Loss:
        """The scalar to minimise. The values of a dict are summed, and each gets a training curve."""
        raise NotImplementedError

    def parameter_groups(self, net: Backbone) -> Iterable[Mapping[str, Any]]:
        """Dicts of `params` with an `lr`, `lr_factor` or `weight_decay` of their own. The rest keep the recipe's."""
        return ()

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

    def loss(self, net: Backbone, batch: Batch) -> Loss:
        return cross_entropy(net(batch.x), batch.y)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
