"""Gram matrices (Sastry and Oore, 2020), on the output F of every convolution and activation.

The row sums of F^p F^pᵀ, each to the power 1/p, have a range on the training images that are predicted as each class,
for p from 1 to `powers`. A layer's deviation adds up how far an image leaves the ranges of its predicted class, and is
divided by the confidence. The score sums the layers' deviations, each over its mean on the validation images.

The authors' notebooks mark the layers by hand, a little differently in each network. We read all of them, as the first
author's version in OpenOOD does, and we read the stages of a network that has fewer than two. Three guards are for
small sets. A class that is never predicted in training takes the range of all classes. A layer in which no validation
image deviates is divided by 1, not by 1e-7. Where nothing can be held out, the validation images are used.

OpenOOD has `powers=5`, `by_label=true` and `held_out=true`. Its hooks miss the ReLUs of its ResNet-18 for CIFAR, which
are functions, so on that network it also has `activations=false`.
"""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.nn.functional import hardshrink

from bench import Basis, Derived, Family, FitData, Prediction, parameter

# The tenth powers of values from FLOOR to PEAK are normal float32 numbers, and sums of their products do not overflow.
# Smaller values are dropped, since denormal numbers are many times slower.
FLOOR, PEAK = 2.0**-12, 2.0**5
# A CPU's cache holds this many values, with their powers.
CACHED = 1 << 17


class Gram(Derived):
    name = "gram"
    label = "Gram"
    family = Family.MAP_DETECTORS
    cost = "one pass, and statistics of each layer"
    powers: int = parameter(10, low=1, high=10)
    activations: bool = True
    """Whether to read the activations as well as the convolutions."""
    by_label: bool = False
    """Whether a training image widens the ranges of its label, not those of its predicted class."""
    held_out: bool = False
    """Whether the layers' means come from a tenth of the training images, and leave the confidence out."""
    needs_pixels = needs_maps = True

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        held = every_tenth_of_a_class(data.train.labels) & self.held_out

        def training(wanted: Tensor) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
            """For the wanted images of each batch: the row sums, the logits, and the class whose ranges apply."""
            for x, labels in data.train.stream(lambda x: x):
                chosen, wanted = wanted[: len(x)], wanted[len(x) :]
                if chosen.any():
                    layers, logits = self.read(basis, x[chosen])
                    yield layers, logits, labels[chosen] if self.by_label else logits.argmax(1)

        bounds: dict[str, Tensor] = {}
        for layers, _, classes in training(~held):
            for layer, values in enumerate(layers):
                for end, start in (("amin", math.inf), ("amax", -math.inf)):
                    if (key := f"{layer}.{end}") not in bounds:
                        bounds[key] = values.new_full((basis.classes, values.shape[1]), start)
                    bounds[key].scatter_reduce_(0, classes[:, None].expand_as(values), values, end)
        for key, bound in bounds.items():
            bounds[key] = bound.where(bound.isfinite(), bound.amin(0) if key.endswith("amin") else bound.amax(0))
        if held.any():
            usual = torch.cat([outside(bounds, layers, classes) for layers, _, classes in training(held)]).mean(0)
        else:
            usual = data.val.map(lambda x: self.deviations(basis, bounds, x)[0]).mean(0)
        return bounds | {"usual": torch.where(usual > 0, usual, 1)}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        deviations, logits = self.deviations(basis, basis.state, x)
        return Prediction.from_logits(logits).with_score((deviations / basis.state["usual"]).sum(1))

    def deviations(self, basis: Basis, bounds: Mapping[str, Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        """N×layers, and the logits."""
        layers, logits = self.read(basis, x)
        return outside(bounds, layers, logits.argmax(1)) / logits.softmax(1).amax(1, keepdim=True), logits

    def read(self, basis: Basis, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's row sums, and the logits."""
        layers, features = basis.net.layer_maps(x, self.row_sums, activations=self.activations)
        if len(layers) < 2:
            layers, features = basis.net.feature_maps(x, self.row_sums)
        return layers, basis.head(features)

    def row_sums(self, maps: Tensor) -> Tensor:
        """N×(powers·C)."""
        whole = torch.compiler.is_exporting() or not maps.is_cpu
        parts = [maps] if whole else maps.split(max(1, CACHED // maps[0].numel()))
        return torch.cat([rooted_row_sums(part.flatten(2).float().contiguous(), self.powers) for part in parts])


def rooted_row_sums(maps: Tensor, powers: int) -> Tensor:
    """The row sums of F^p F^pᵀ are F^p times the sum of its rows, so no Gram matrix is formed."""
    # Each channel is scaled on its own, so that a faint one keeps its digits in the high powers.
    scales = maps.abs().amax(2)[:, None].clamp(min=1e-30) / PEAK
    largest = scales.amax(2, keepdim=True)
    exponents = torch.arange(1, powers + 1, device=maps.device, dtype=maps.dtype)[:, None]
    # The floor keeps these weights from being denormal too, and adds nothing that float32 could hold.
    weights = ((scales / largest).log() * exponents).clamp(min=-60).exp()
    scaled = hardshrink(maps / scales.mT, FLOOR)
    power, rows = scaled.clone(), []
    for p, weight in enumerate(weights.split(1, 1)):
        if p:
            power *= scaled
        rows.append(weight.bmm(power).bmm(power.mT))
    sums = torch.cat(rows, 1)
    return (sums.sign() * (sums.abs().clamp(min=1e-37).log() / exponents).exp() * scales * largest).flatten(1)


def outside(bounds: Mapping[str, Tensor], layers: list[Tensor], classes: Tensor) -> Tensor:
    """N×layers: how far the values lie outside their class's ranges, relative to the ends that they pass."""
    found = []
    for layer, values in enumerate(layers):
        nearest = values.maximum(bounds[f"{layer}.amin"][classes]).minimum(bounds[f"{layer}.amax"][classes])
        found.append(((values - nearest) / (nearest + 1e-6).abs().clamp(min=1e-12)).abs().sum(1))
    return torch.stack(found, 1).double()


def every_tenth_of_a_class(labels: Tensor) -> Tensor:
    chosen = torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        chosen[(labels == label).nonzero()[9::10, 0]] = True
    return chosen
