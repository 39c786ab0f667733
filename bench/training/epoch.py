"""An epoch's batches. Its random draws depend on the seeds and its number alone, not on what ran before it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from bench.core.method import Batch
from bench.training import augment
from bench.training.batches import Batches
from bench.training.ood import Draws, OodSource
from bench.training.recipe import Recipe
from bench.training.seeding import Seeds


def batch_sizes(count: int, batch_size: int, net: nn.Module) -> list[int]:
    sizes = [min(batch_size, count - start) for start in range(0, count, batch_size)]
    if sizes[-1] == 1 and any(isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d) for each in net.modules()):
        # Batch norm cannot learn from one sample.
        sizes[-2:] = [sum(sizes[-2:])]
    return sizes


def draw(
    train: Batches, ood: OodSource | None, recipe: Recipe, sizes: Sequence[int], epoch: int, seeds: Seeds
) -> Draws:
    """All is drawn at once, so that no step waits for a copy to the device."""

    def for_both(purpose: str, make: Callable[[int, torch.Generator], Tensor]) -> Tensor:
        """A column for the ID samples, and one for the OOD samples if there are any."""
        random, columns = torch.Generator().manual_seed(seeds(purpose, epoch)), range(2 if ood else 1)
        return torch.cat([torch.stack([make(size, random) for _ in columns], 1) for size in sizes])

    draws = {"rows": (train.balanced if recipe.balance else train.shuffled)(seeds("order", epoch))}
    if ood:
        draws |= ood.draw(len(train), seeds("ood", epoch))
    if recipe.resized_crop:
        draws["crops"] = for_both("resized crop", augment.draw_crops)
    if recipe.flip or recipe.crop or recipe.pad:
        draws["shifts"] = for_both("augment", partial(augment.draw_shifts, recipe, train.shape[1:])).to(train.device)
    return draws


def batches(
    train: Batches, ood: OodSource | None, recipe: Recipe, sizes: Sequence[int], epoch: int, draws: Draws
) -> Iterator[Batch]:
    outliers = ood.batches(draws, sizes) if ood else None
    by_step = {name: each.split(sizes) for name, each in draws.items()}
    is_cropped, order = "crops" in draws, draws["rows"]
    inputs = (
        augment.take_cropped(train, order, draws["crops"][:, 0], sizes) if is_cropped else train.take_each(order, sizes)
    )
    for number, (rows, x) in enumerate(zip(by_step["rows"], inputs, strict=True)):
        crops, shifts = (by_step[name][number].unbind(1) if name in draws else () for name in ("crops", "shifts"))
        x = augment.shifted(x, shifts[0], recipe.pad) if shifts else x
        x_ood = None
        if outliers:
            # OOD images get the same, or the marks of a crop would tell them from ID ones.
            x_ood = augment.cropped(next(outliers), crops[1]) if crops else next(outliers)
            x_ood = augment.shifted(x_ood, shifts[1], recipe.pad) if shifts else x_ood
        step, steps = (epoch - 1) * len(sizes) + number + 1, recipe.epochs * len(sizes)
        yield Batch(x, train.labels[rows], x_ood, epoch, step=step, steps=steps, train_size=len(train), index=rows)
