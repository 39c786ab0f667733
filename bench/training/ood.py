"""The sources of OOD training images. Each turns an epoch's batch sizes and a seed into that epoch's batches."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor

from bench.nets.gan import LATENT_SIZE, Generator
from bench.training.batches import Batches, side_by_side

SOURCE_NAMES = ("none", "gen", "av", "syn")
# The .999 quantile of the latents' squared Mahalanobis distance, as the authors estimate it from batches of 256.
LATENT_QUANTILE = 26.5
# One batch is too little work for a GPU, which would wait for the launches.
_GENERATED_AT_ONCE = 4096


class OodSource(Protocol):
    def __call__(self, sizes: Sequence[int], *seeds: int) -> Iterator[Tensor]:
        """With a seed for each of several members, a batch holds that size for each in turn."""


def stored(images: Batches) -> OodSource:
    """A set in random order, reshuffled whenever it runs out."""

    def order(count: int, seed: int) -> Tensor:
        return torch.cat([images.shuffled(seed + turn) for turn in range(math.ceil(count / len(images)))])[:count]

    def epoch(sizes: Sequence[int], *seeds: int) -> Iterator[Tensor]:
        return map(images.take, side_by_side([order(sum(sizes), seed) for seed in seeds], sizes))

    return epoch


def generated(generator: Generator, train_labels: Tensor, ood_factor: float) -> OodSource:
    """Fresh images from latents far outside the prior, with labels as frequent as in the training set."""
    generate, device = generator.frozen(), train_labels.device

    def draw(count: int, seed: int) -> tuple[Tensor, Tensor]:
        random = torch.Generator().manual_seed(seed)
        latents = far_latents(count, ood_factor, random).to(device)
        return latents, train_labels[torch.randint(len(train_labels), (count,), generator=random).to(device)]

    def epoch(sizes: Sequence[int], *seeds: int) -> Iterator[Tensor]:
        drawn = zip(*(draw(sum(sizes), seed) for seed in seeds), strict=True)
        latents, labels = (list(side_by_side(each, sizes)) for each in drawn)
        steps = 1 if train_labels.is_cpu else max(1, _GENERATED_AT_ONCE // len(labels[0]))
        for part in (slice(start, start + steps) for start in range(0, len(sizes), steps)):
            yield from generate(torch.cat(latents[part]), torch.cat(labels[part])).split(list(map(len, labels[part])))

    return epoch


def far_latents(count: int, ood_factor: float, random: torch.Generator) -> Tensor:
    directions = torch.nn.functional.normalize(torch.randn(count, LATENT_SIZE, generator=random))
    return directions * math.sqrt(LATENT_QUANTILE * ood_factor)
