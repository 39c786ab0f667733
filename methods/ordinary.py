"""A softmax classifier trained by maximum likelihood; its score is 1 − max p (Hendrycks and Gimpel, 2017)."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench import Batch, Family, Method, Prediction


class Ordinary(Method):
    name = "ordinary"
    label = "Ordinary"
    family = Family.SOFTMAX
    is_plain_softmax = True

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        return cross_entropy(net(batch.x), batch.y)

    def predict(self, net: nn.Module, x: Tensor) -> Prediction:
        return Prediction.from_logits(net(x))
