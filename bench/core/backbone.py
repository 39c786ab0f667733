"""The network that a method is handed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_DROPOUT_LAYERS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


class Backbone(nn.Module):
    """A classifier in two parts: `features` (N×C×H×W images to N×D), then the linear `head`."""

    head: nn.Linear
    # Set by the engine to have the layers run as printed, without rewrites, which is how FLOPs are counted.
    textbook: bool = False

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def sample(self, x: Tensor, passes: int) -> Tensor:
        """The outputs of `passes` forward passes with dropout on, as passes×N×outputs.

        Only the dropout layers change mode: batch norm neither uses nor learns the statistics of `x`.
        """
        with self._dropout_on():
            return torch.stack([self(x) for _ in range(passes)])

    @contextmanager
    def _dropout_on(self) -> Iterator[None]:
        resting = [layer for layer in self.modules() if isinstance(layer, _DROPOUT_LAYERS) and not layer.training]
        for layer in resting:
            layer.train()
        try:
            yield
        finally:
            for layer in resting:
                layer.eval()
