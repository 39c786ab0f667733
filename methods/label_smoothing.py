"""Softmax trained on smoothed labels (Szegedy et al., 2016)."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, Family, Method, Prediction, tunable


class LabelSmoothing(Method):
    name = "label-smoothing"
    label = "Label smoothing"
    family = Family.SOFTMAX
    smoothing: float = tunable(0.1, low=0.0, high=0.3)

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        return cross_entropy(net(batch.x), batch.y, label_smoothing=self.smoothing)

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
