"""T2FNorm (Regmi et al., 2024): the head takes f / (τ ‖f‖) to classify, and f / τ for the score 1 − max softmax.

Training leaves the features' length free, and OOD samples get shorter ones. A row that is derived from this one sees
the logits that classify. For a network that is only fine-tuned on ImageNet, OpenOOD scores f itself.
"""

from torch import Tensor, nn
from torch.nn.functional import normalize

from bench import Backbone, Prediction, SoftmaxMethod, tunable


class T2FNorm(SoftmaxMethod):
    name = "t2fnorm"
    label = "T2FNorm"
    tau: float = tunable(0.1, low=0.01, high=1.0, log=True, limits=(1e-4, 1e3))

    def adapt(self, net: Backbone) -> Backbone:
        return net.replace_head(OnSphere(net.head, self.tau))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        features = net.features(x)
        unnormalised = Prediction.from_logits(net.head.get_submodule("layer")(features / self.tau))
        return Prediction.from_logits(net.head(features)).with_score(unnormalised.score)


class OnSphere(nn.Module):
    def __init__(self, layer: nn.Module, tau: float) -> None:
        super().__init__()
        self.layer, self.tau = layer, tau

    def forward(self, features: Tensor) -> Tensor:
        return self.layer(normalize(features) / self.tau)
