"""Softmax trained on smoothed labels (Szegedy et al., 2016)."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, SoftmaxMethod, tunable


class LabelSmoothing(SoftmaxMethod):
    name = "label-smoothing"
    label = "Label smoothing"
    smoothing: float = tunable(0.1, low=0.0, high=0.3)

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        return cross_entropy(net(batch.x), batch.y, label_smoothing=self.smoothing)
