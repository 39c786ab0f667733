"""MC Dropout with a learned logit variance (Kendall and Gal, 2017).

The last output is ln σ². Training adds N(0, σ²) noise to the logits twice, averages the two probabilities of the
true class, and sums their negative logarithms over the batch. Prediction averages softmax z with dropout on.

This is the baseline as Huseljic et al. wrote it. The paper's pairs set their own rates. The default is below the 0.3 of
their network and the 0.5 of their script, because dropping many of LeNet's six first channels makes the mean of the
passes underconfident. OpenOOD's MC Dropout is another method: it drops only the last features, and averages logits.
"""

import math

import torch
from torch import Tensor

from bench import Backbone, Batch, Family, Method, Prediction, parameter, tunable

NOISE_DRAWS = 2


class McDropout(Method):
    name = "dropout"
    label = "Dropout"
    family = Family.POSTERIORS
    cost = "100 passes"
    gives = "probabilities, score, epistemic value"
    dropout: float = tunable(0.2, low=0.05, high=0.5, limits=(0, 0.99))
    passes: int = parameter(100, low=1, high=10_000, retrain=False, sweep=(1, 5, 20), counts_passes=True)
    extra_outputs = 1
    grad_clip = 10.0
    stochastic = True

    def loss(self, net: Backbone, batch: Batch) -> Tensor:
        outputs = net(batch.x)
        logits, sigma = outputs[:, :-1], (outputs[:, -1:].double() / 2).exp()
        noisy = logits + sigma * torch.randn(NOISE_DRAWS, *logits.shape, device=logits.device)
        true_class = noisy.log_softmax(2).take_along_dim(batch.y[None, :, None], 2)
        return -(true_class.logsumexp(0) - math.log(NOISE_DRAWS)).sum()

    def predict(self, net: Backbone, x: Tensor) -> Prediction:
        return Prediction.from_members(net.sample(x, self.passes)[..., :-1].double().softmax(2))

    def validate(self, net: Backbone, x: Tensor) -> Prediction:
        """One pass with dropout off, scored by its entropy."""
        single = Prediction.from_logits(net(x)[:, :-1])
        return single.with_score(torch.special.entr(single.probs).sum(1))
