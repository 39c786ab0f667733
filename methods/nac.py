"""Neuron activation coverage (Liu et al., 2024): how often training put each channel in the state that it is now in.

A channel's state is σ(α · z · ∂KL(uniform ‖ p)/∂z), where z and the gradient are each summed over the pixels. The
states of 1,000 training samples fill a histogram for each channel, and a bin is covered once it holds O of them. The
score is minus the mean coverage, over the features and the `stages` before the last. With `stages=0` it needs no
pixels.

The bins, α and O are the authors' for a ResNet-18 on CIFAR-10, and on another network α needs a search. They take as
many samples of each class, where we take them at random, and with fewer samples we lower O in proportion. pytorch-ood's
version has other bins and other sums.
"""

import math

import torch
from torch import Tensor

from bench import Basis, Derived, Family, FitData, Prediction, parameter, tunable

# The bin edges, α and O of each stage, counted back from the last but one.
STAGES = ((500, 1000.0, 100), (50, 0.001, 5), (500, 0.001, 100))
EDGES = 50


class Nac(Derived):
    name = "nac"
    label = "NAC"
    family = Family.MAP_DETECTORS
    cost = "one pass and a gradient"
    stages: int = parameter(3, low=0, high=len(STAGES))
    samples: int = parameter(1000, low=1)
    # α and O of the features.
    steepness: float = tunable(100.0, low=1.0, high=1000.0, log=True, limits=(1e-6, 1e6), grid=(1, 10, 100))
    enough: int = tunable(50, low=5, high=100, log=True, limits=(1, 1e6), grid=(10, 50))

    @property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        return self.stages > 0

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        found: list[list[Tensor]] = []
        for x in data.train.mixed_batches():
            if (missing := self.samples - sum(len(each[0]) for each in found)) <= 0:
                break
            found.append(self.bins(basis, x[:missing])[0])
        state = {}
        for layer, (parts, (edges, _, enough)) in enumerate(zip(zip(*found, strict=True), self.layers, strict=False)):
            bins = torch.cat(parts)
            counts = bins.new_zeros(edges, bins.shape[1]).scatter_add(0, bins, torch.ones_like(bins))
            state[str(layer)] = (counts / (enough * len(bins) / self.samples)).clamp(max=1)
        return state

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        bins, logits = self.bins(basis, x)
        coverage = [basis.state[str(layer)].gather(0, each).double().mean(1) for layer, each in enumerate(bins)]
        return Prediction.from_logits(logits).with_score(-torch.stack(coverage).mean(0))

    @property
    def layers(self) -> list[tuple[int, float, int]]:
        return [(EDGES, self.steepness, self.enough), *STAGES]

    @torch.enable_grad()
    def bins(self, basis: Basis, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The bin of each channel's state, in the features and then in each stage, and the logits."""
        sums, offsets = list[Tensor](), list[Tensor]()

        def watch(maps: Tensor) -> Tensor:
            # The gradient by an offset to a whole channel is the sum of those by its pixels.
            sums.insert(0, maps.detach().sum((2, 3)))
            offsets.insert(0, torch.zeros_like(sums[0], requires_grad=True))
            return maps + offsets[0][:, :, None, None]

        stages = basis.net.find_blocks(x)[:-1][-self.stages :] if self.stages else ()
        features = basis.net.features_with(x, watch, stages) if stages else basis.net.features(x).requires_grad_()
        logits = basis.head(features)
        slopes = torch.autograd.grad(-logits.log_softmax(1).mean(1).sum(), [features, *offsets])
        layers = zip([features.detach(), *sums], slopes, self.layers, strict=False)
        bins = [bin_of((alpha * z * slope).sigmoid()[: len(x)], edges) for z, slope, (edges, alpha, _) in layers]
        return bins, logits.detach()


def bin_of(states: Tensor, count: int) -> Tensor:
    """The bins narrow towards ½."""
    lower = torch.linspace(1, math.sqrt(1000), count // 2, dtype=torch.float64).log() / math.log(1000)
    edges = torch.cat([lower[1:-1], 1 - lower[1:].flip(0)])
    return torch.bucketize(states.double(), edges.to(states.device), right=True)
