"""A variational Bayesian last layer (Harrison et al., 2024), in its discriminative form with a diagonal covariance.

The head's weights are Gaussian, with means W and variances S, under a prior N(0, s²). Logit k also has noise, whose
precision τ_k has a Wishart prior. Its variance is then v_k = Σ_d S_kd f_d² + 1 / τ_k. For N training images, the loss
bounds the negative ELBO:

    −z_y + ln Σ_k exp(z_k + v_k / 2)  +  (KL(N(W, S) ‖ N(0, s²)) + Σ_k (τ_k / 2 − ν ln τ_k)) / N,  with ν = 1 + K / 2.

Prediction averages softmax(z + √v ∘ ε) over draws of ε. Ours are fixed, so that an image always gets the same answer.

The authors train S and τ by gradient, and exempt the layer from weight decay. A recipe's decay acts on every
parameter and would distort them, so ours follow the loss's minimum, with running means for the sums over images:

    1 / S_kd = 1 / s² + Σ_n p_nk f_nd²,   τ_k = ν + √(ν² + Σ_n p_nk),   with p = softmax(z + v / 2).

The decay still acts on W, and the head keeps its bias, which theirs lacks. The diagonal covariance is that of their
classification tutorial; their library also has a dense one.
"""

import torch
from torch import Tensor

from bench import Backbone, Batch, Family, Method, Prediction, parameter, tunable

MOMENTUM = 0.95


class Vbll(Method):
    name = "vbll"
    label = "Variational last layer"
    family = Family.POSTERIORS
    gives = "probabilities, score, epistemic value"
    # The prior's variance s² is this times 2 / D, for D features.
    prior_scale: float = tunable(1.0, low=0.01, high=100.0, log=True, limits=(1e-9, 1e6))
    draws: int = parameter(32, low=1, high=1000)

    def adapt(self, net: Backbone) -> Backbone:
        net.register_buffer("precision", torch.full_like(net.head.weight, self.prior_precision(net)))
        net.register_buffer("class_mass", torch.zeros(net.head.out_features))
        # Each draw comes with its opposite, so that their mean shifts no class.
        noise = torch.randn(self.draws, 1, net.head.out_features)
        net.register_buffer("noise", torch.cat([noise, -noise]))
        return net

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        features, precision, mass = net.features(batch.x), net.get_buffer("precision"), net.get_buffer("class_mass")
        logits = net.head(features)
        raised = logits + variances(net, features) / 2
        if net.training:
            shares = raised.detach().softmax(1) * batch.train_size / len(features)
            curvature = shares.T @ features.detach().square()
            precision += (1 - MOMENTUM) * (self.prior_precision(net) + curvature - precision)
            mass += (1 - MOMENTUM) * (shares.sum(0) - mass)
        expected_nll = (raised.logsumexp(1) - logits.gather(1, batch.y[:, None])[:, 0]).mean()
        return expected_nll + self.prior_terms(net) / batch.train_size

    def prior_terms(self, net: Backbone) -> Tensor:
        prior, tau = self.prior_precision(net), noise_precision(net)
        ratios = prior / net.get_buffer("precision")
        divergence = (prior * net.head.weight.square() + ratios - ratios.log() - 1).sum() / 2
        return divergence + (tau / 2 - wishart_exponent(net) * tau.log()).sum()

    def prior_precision(self, net: Backbone) -> float:
        return net.head.in_features / (2 * self.prior_scale)

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        features = net.features(x)
        logits = net.head(features) + variances(net, features).sqrt() * net.get_buffer("noise")
        return Prediction.from_members(logits.double().softmax(2))


def variances(net: Backbone, features: Tensor) -> Tensor:
    return features.square() @ (1 / net.get_buffer("precision")).T + 1 / noise_precision(net)


def noise_precision(net: Backbone) -> Tensor:
    nu = wishart_exponent(net)
    return nu + (nu**2 + net.get_buffer("class_mass")).sqrt()


def wishart_exponent(net: Backbone) -> float:
    """ν, at the authors' one degree of freedom."""
    return 1 + net.head.out_features / 2
