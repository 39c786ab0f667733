"""An epoch's batches. Its random draws depend on the seeds and its number alone, not on what ran before it."""

from collections.abc import Iterator, Sequence

from torch import nn

from bench.core.method import Batch
from bench.training.augment import Augmenter, ResizedCrops
from bench.training.batches import Batches, side_by_side
from bench.training.ood import OodSource
from bench.training.recipe import Recipe
from bench.training.seeding import Seeds


def batch_sizes(count: int, batch_size: int, net: nn.Module) -> list[int]:
    sizes = [min(batch_size, count - start) for start in range(0, count, batch_size)]
    if sizes[-1] == 1 and any(isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d) for each in net.modules()):
        # Batch norm cannot learn from one image.
        sizes[-2:] = [sum(sizes[-2:])]
    return sizes


def batches(
    train: Batches, ood: OodSource | None, recipe: Recipe, sizes: Sequence[int], epoch: int, members: Sequence[Seeds]
) -> Iterator[Batch]:
    """With several members, a batch holds the first one's images, then the second one's, and so on."""

    def seeds(purpose: str) -> list[int]:
        return [each(purpose, epoch) for each in members]

    outliers = ood(sizes, *seeds("ood")) if ood else None
    augment = Augmenter(recipe, [size for size in sizes for _ in range(2 if ood else 1)], *seeds("augment"))
    crops = ResizedCrops(*seeds("resized crop")) if recipe.resized_crop else None
    indices = side_by_side(list(map(train.balanced if recipe.balance else train.shuffled, seeds("order"))), sizes)
    for step, index in enumerate(indices, start=(epoch - 1) * len(sizes) + 1):
        x = augment(crops.take(train, index) if crops else train.take(index))
        # OOD images get the same, or the marks of a crop would tell them from ID ones.
        x_ood = augment(crops(next(outliers)) if crops else next(outliers)) if outliers else None
        steps = recipe.epochs * len(sizes)
        yield Batch(x, train.labels[index], x_ood, epoch, step=step, steps=steps, train_size=len(train))
