"""Deep Deterministic Uncertainty (Mukhoti et al., 2023): spectral norm, and a density of the features.

The loss is the cross-entropy of the network with the weights W · min(1, `bound` / σ), where σ is each hidden layer's
norm as an operator. After training, each class gets a Gaussian on the features, and the score and the epistemic value
are −ln Σ π_k N(f; μ_k, Σ_k).

The classes' shares π_k are in the paper, though the authors' code leaves them out. The backbone is used as it is,
without their leaky ReLUs and pooled shortcuts, so that all rows share one network. The covariances are `gmm`'s.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Backbone, Batch, Family, FitData, Method, Prediction, embeddings, tunable, weights


class Ddu(Method):
    name = "ddu"
    label = "DDU"
    family = Family.DISTANCE_AWARE
    gives = "probabilities, score, epistemic value"
    bound: float = tunable(3.0, low=1.0, high=10.0, log=True, limits=(0.01, 1e3))
    ridge: float = tunable(1e-6, low=1e-9, high=1.0, log=True)

    def adapt(self, net: Backbone) -> Backbone:
        weights.track_spectral_norms(net)
        for name in ("means", "whitening", "log_weights"):
            net.register_buffer(name, torch.empty(0))
        return net

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        return cross_entropy(self.logits(net, batch.x), batch.y)

    def after_step(self, net: Backbone, batch: Batch) -> None:
        weights.power_iteration(net)

    def finish(self, net: Backbone, data: FitData) -> None:
        # With the bounded weights in place, prediction is a plain pass.
        net.load_state_dict(weights.bounded(net, self.bound), strict=False)
        fitted = embeddings.mixture(lambda: data.train.stream(net.features), net.head.out_features, self.ridge, set())
        for name, values in fitted.items():
            net.register_buffer(name, values)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        features = net.features(x)
        surprise = -embeddings.log_density(features, dict(net.named_buffers()))
        return replace(Prediction.from_logits(net.head(features)), score=surprise, epistemic=surprise)

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_logits(self.logits(net, x))

    def logits(self, net: Backbone, x: Tensor) -> Tensor:
        return torch.func.functional_call(net, weights.bounded(net, self.bound), x)
