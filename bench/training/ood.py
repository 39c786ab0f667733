"""The sources of OOD training samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bench.nets.gan import LATENT_SIZE, Generator
from bench.training.batches import Batches

SOURCE_NAMES = ("none", "gen", "av", "syn")
# The .999 quantile of the latents' squared Mahalanobis distance, as the authors estimate it from batches of 256.
LATENT_QUANTILE = 26.5
# One batch is too little work for a GPU, which would wait for the launches.
_GENERATED_AT_ONCE = 4096

Draws = dict[str, Tensor]
"""What is random about an epoch. Each tensor has a row for each sample, in the order of the batches."""


@dataclass(frozen=True)
class OodSource:
    draw: Callable[[int, int], Draws]
    """For a number of samples and a seed."""
    batches: Callable[[Draws, Sequence[int]], Iterator[Tensor]]
    """The samples that were drawn, in batches of the given sizes."""

    def __call__(self, sizes: Sequence[int], seed: int) -> Iterator[Tensor]:
        return self.batches(self.draw(sum(sizes), seed), sizes)


def stored(samples: Batches) -> OodSource:
    """A set in random order, reshuffled whenever it runs out."""

    def draw(count: int, seed: int) -> Draws:
        turns = range(math.ceil(count / len(samples)))
        return {"outliers": torch.cat([samples.shuffled(seed + turn) for turn in turns])[:count]}

    return OodSource(draw, lambda draws, sizes: samples.take_each(draws["outliers"], sizes))


def generated(generator: Generator, train_labels: Tensor, ood_factor: float) -> OodSource:
    """Fresh images from latents far outside the prior, with labels as frequent as in the training set."""
    generate, device = generator.frozen(), train_labels.device

    def draw(count: int, seed: int) -> Draws:
        random = torch.Generator().manual_seed(seed)
        latents = far_latents(count, ood_factor, random).to(device)
        rows = torch.randint(len(train_labels), (count,), generator=random).to(device)
        return {"latents": latents, "labels": train_labels[rows]}

    def batches(draws: Draws, sizes: Sequence[int]) -> Iterator[Tensor]:
        latents, labels = draws["latents"].split(sizes), draws["labels"].split(sizes)
        steps = 1 if train_labels.is_cpu else max(1, _GENERATED_AT_ONCE // sizes[0])
        for part in (slice(start, start + steps) for start in range(0, len(sizes), steps)):
            yield from generate(torch.cat(latents[part]), torch.cat(labels[part])).split(sizes[part])

    return OodSource(draw, batches)


def far_latents(count: int, ood_factor: float, random: torch.Generator) -> Tensor:
    directions = torch.nn.functional.normalize(torch.randn(count, LATENT_SIZE, generator=random))
    return directions * math.sqrt(LATENT_QUANTILE * ood_factor)
