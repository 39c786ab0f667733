"""LogitNorm (Wei et al., 2022): cross-entropy of z / (τ ‖z‖) in training, and the plain softmax at test time.

The loss leaves the logits' size free, so the probabilities are not calibrated; the method aims at the score.

τ = 0.04 is the paper's setting for CIFAR-10, and OpenOOD's. The example command in the authors' repository has 0.01.
More classes need a smaller τ: the first author advises 0.0085 for CIFAR-100.
"""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from bench import Batch, SoftmaxMethod, tunable


class LogitNorm(SoftmaxMethod):
    name = "logit-norm"
    label = "LogitNorm"
    temperature: float = tunable(0.04, low=0.005, high=1.0, log=True)

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        return cross_entropy(normalize(net(batch.x), eps=1e-7) / self.temperature, batch.y)
