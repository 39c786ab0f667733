"""A spectral-normalised neural Gaussian process (Liu et al., 2020), with its authors' settings for CIFAR-10.

After each step, each hidden layer's norm as an operator is held under `bound`. The head is z = βφ, on orthogonal random
features φ = cos(Wf / ℓ + b). With the precision P = r · I + Σ φφᵀ, for a Gaussian likelihood and r = `ridge`, the
variance is v = r · φᵀP⁻¹φ. With z̃ = z / √(1 + λv), p = softmax z̃ and the epistemic value is v. The score is the
paper's K / (K + Σ exp z̃), which the authors' code has as an option.

Their ℓ is 20, on 640 features. Distances shrink with the root of the width, so on fewer features ℓ does too. At 20 the
kernel is so flat on LeNet's 84 that weight decay wins, and the network learns nothing. Their λ is 20, for
50,000 images. The variance grows as images get fewer, so λ shrinks with their number. At 20, a network that has seen a
few hundred is far too unsure.

They sum P during the last epoch. We take one pass after training, since any epoch may be the chosen one. They also
train with dropout at 0.1 inside their network; ours is the backbone that all rows share.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from bench import Backbone, Batch, Family, FitData, Prediction, SoftmaxMethod, parameter, tunable, weights


class Sngp(SoftmaxMethod):
    name = "sngp"
    label = "SNGP"
    family = Family.DISTANCE_AWARE
    gives = "probabilities, score, epistemic value"
    bound: float = tunable(6.0, low=1.0, high=10.0, log=True, limits=(0.01, 1e3))
    random_features: int = parameter(1024, low=1, high=8192)
    ridge: float = parameter(1.0, low=1e-9)
    # None gives the authors' values, converted to the network's width and to the number of images.
    length_scale: float | None = tunable(None, low=0.5, high=50.0, log=True, limits=(1e-3, 1e4))
    mean_field: float | None = tunable(None, low=0.1, high=50.0, log=True, limits=(0, 1e3), retrain=False)

    def adapt(self, net: Backbone) -> Backbone:
        weights.track_spectral_norms(net)
        net.register_buffer("covariance", torch.empty(0))
        net.register_buffer("usual_mean_field", torch.empty(0))
        width = net.head.in_features
        kernel = RandomFeatures(width, self.random_features, self.length_scale or 20 * math.sqrt(min(1, width / 640)))
        output = nn.Linear(self.random_features, net.head.out_features, bias=False)
        return net.replace_head(nn.Sequential(kernel, output))

    def after_step(self, net: Backbone, batch: Batch) -> None:
        weights.bound_spectral_norms(net, self.bound)

    def finish(self, net: Backbone, data: FitData) -> None:
        kernel, _ = net.head.children()
        precision = self.ridge * torch.eye(self.random_features, dtype=torch.float64, device=data.train.labels.device)
        for phi, _ in data.train.stream(lambda x: kernel(net.features(x)).double()):
            precision += phi.T @ phi
        net.register_buffer("covariance", self.ridge * precision.inverse())
        net.register_buffer("usual_mean_field", precision.new_tensor(20 * min(1, len(data.train.labels) / 50_000)))

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        kernel, output = net.head.children()
        phi = kernel(net.features(x))
        variance = (phi.double() @ net.get_buffer("covariance") * phi).sum(1)
        mean_field = net.get_buffer("usual_mean_field") if self.mean_field is None else self.mean_field
        return replace(dempster_shafer(output(phi) / (1 + mean_field * variance[:, None]).sqrt()), epistemic=variance)

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        return dempster_shafer(net(x))


class RandomFeatures(nn.Module):
    """Those of an RBF kernel, in orthogonal blocks with a Gaussian's lengths (Yu et al., 2016). None is trained."""

    def __init__(self, width: int, count: int, length_scale: float) -> None:
        super().__init__()
        blocks = [nn.init.orthogonal_(torch.empty(width, min(width, count))) for _ in range(0, count, width)]
        lengths = torch.randn(width, count).norm(dim=0)
        self.frequencies = nn.Buffer(torch.cat(blocks, 1)[:, :count] * lengths / length_scale)
        self.phases = nn.Buffer(2 * math.pi * torch.rand(count))

    def forward(self, features: Tensor) -> Tensor:
        return (features @ self.frequencies + self.phases).cos()


def dempster_shafer(logits: Tensor) -> Prediction:
    score = (math.log(logits.shape[1]) - logits.double().logsumexp(1)).sigmoid()
    return Prediction.from_logits(logits).with_score(score)
