"""The augmentations. Their draws differ from the sources', so single steps are compared, and the whole by its means."""

import numpy as np
import torch
from sklearn.datasets import load_sample_image

from bench import Batch
from bench.augmentations import pixmix as ours
from bench.plugins.registry import Registry
from tests.sources.recorded import against

DRAWS = 2000
LEVEL, WEIGHTS = 0.27, ((0.8, 0.3), (1.2, -0.25))


def photo(name):
    """3×32×32, in steps of 1/255."""
    return torch.from_numpy(np.array(load_sample_image(name)[20:404:12, 100:484:12])).permute(2, 0, 1) / 255


def some_pixels(x):
    return x.flatten()[::197]


def statistics(changed, x):
    """Of many draws on one image."""
    distances = (changed - x).abs().mean((1, 2, 3))
    return {
        "mean change": [distances.mean(), distances.std()],
        "mean image": [changed.mean(), changed.std((1, 2, 3)).mean()],
    }


def augmented(name, **settings):
    x, picture = (photo(each).expand(DRAWS, -1, -1, -1) for each in ("china.jpg", "flower.jpg"))
    batch = Batch(x, torch.zeros(DRAWS), pictures=picture)
    return statistics(Registry().augmentations[name].plugin(**settings).augment(batch).x, x)


@against("pixmix", "andyzoujm/pixmix")
def pixmix():
    x, other, level = photo("china.jpg")[None], photo("flower.jpg")[None], torch.full((1, 1, 1, 1), LEVEL)
    values = {f"distortions: {name}": each(x, level).clamp(0, 1) for name, each in ours.DISTORTIONS.items()}
    for a, b in WEIGHTS:
        values |= {
            f"mixes: {mix.__name__}, a = {a}": mix(x, other, a, b).clamp(0, 1) for mix in (ours.added, ours.multiplied)
        }
    return {name: some_pixels(each) for name, each in values.items()}


@against("pixmix", "Jingkang50/OpenOOD")
def whole_pixmix():
    return augmented("pixmix")


@against("randaugment", "Jingkang50/OpenOOD")
def randaugment(**settings):
    return augmented("randaugment", **settings)


@against("augmix", "Jingkang50/OpenOOD")
def augmix(**settings):
    return augmented("augmix", **settings)
