"""EDL with the variance term of the authors' code, which divides by α₀ where Sensoy et al. have α₀ + 1."""

from torch import Tensor, nn

from bench import Batch
from bench.methods.edl import Edl


class EdlAuthors(Edl):
    name = "edl-authors"
    label = "EDL, variance over α₀"

    def loss(self, net: nn.Module, batch: Batch) -> Tensor:
        alpha = net(batch.x).clamp(-10, 10).exp() + 1
        strength = alpha.sum(1, keepdim=True)
        p = alpha / strength
        # 1 / α₀ − 1 / (α₀ + 1) is all that differs.
        return super().loss(net, batch) + (p * (1 - p) / (strength * (strength + 1))).sum(1).mean()
