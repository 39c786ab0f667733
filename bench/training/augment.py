"""Augments training batches. The draws of flips and crops are made apart from their use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bench.common.errors import BenchError, type_of
from bench.core.augmentation import Augmentation
from bench.core.method import Batch
from bench.data.image_lists import ImageFiles
from bench.data.resizing import Resize
from bench.training.batches import Batches
from bench.training.ood import OodSource
from bench.training.recipe import Recipe

# The defaults of torchvision's `RandomResizedCrop`: the share of the area, and the width over the height.
_AREAS, _RATIOS, _TRIES = (0.08, 1.0), (3 / 4, 4 / 3), 10


@dataclass(frozen=True)
class Augmenter:
    """An augmentation, with the pictures that it mixes in."""

    plugin: Augmentation
    pictures: OodSource | None = None

    def __call__(self, batches: Iterator[Batch], sizes: Sequence[int], seed: int) -> Iterator[Batch]:
        pictures = self.pictures(sizes, seed) if self.pictures else None
        for batch in batches:
            with torch.no_grad():
                changed = self.plugin.augment(batch.replace(pictures=next(pictures)) if pictures else batch)
            if not isinstance(changed, Batch):
                raise BenchError(f"`augment` must return a batch, as `batch.map(…)` does, not {type_of(changed)}.")
            if not len(changed.x) == len(changed.y) == len(changed.index):
                raise BenchError("`augment` must leave one `y` and one `index` for each `x`. Replace them together.")
            yield changed


def draw_shifts(recipe: Recipe, sides: Sequence[int], count: int, random: torch.Generator) -> Tensor:
    """N×3: the two shifts, and whether to mirror."""
    reaches = (side // 8 if recipe.crop else 0 for side in sides)
    spans = [(0, 2 * recipe.pad)] * 2 if recipe.pad else [(-reach, reach) for reach in reaches]
    shifts = [torch.randint(low, high + 1, (count,), generator=random) for low, high in spans]
    mirrored = torch.rand(count, generator=random) < 0.5 if recipe.flip else torch.zeros(count, dtype=torch.bool)
    return torch.stack([*shifts, mirrored], 1)


def shifted(x: Tensor, draws: Tensor, pad: int) -> Tensor:
    """`flip` mirrors half of the images. `crop` shifts each by up to an eighth, and reflects what that uncovers.

    `pad` shifts each by up to that many pixels instead, and leaves black.
    """
    count, _, height, width = x.shape
    down, right, mirrored = draws[:, :, None].unbind(1)
    rows, columns = torch.arange(height, device=x.device) + down, torch.arange(width, device=x.device) + right
    if pad:
        x = torch.nn.functional.pad(x, (pad,) * 4)
    else:
        rows, columns = _reflected(rows, height), _reflected(columns, width)
    columns = torch.where(mirrored > 0, columns.flip(1), columns)
    images = torch.arange(count, device=x.device)
    return x.permute(0, 2, 3, 1)[images[:, None, None], rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


def draw_crops(count: int, random: torch.Generator) -> Tensor:
    """For the random resized crop of ImageNet training (Szegedy et al., 2015), with torchvision's distribution."""
    return torch.rand(count, _TRIES + 1, 2, generator=random, dtype=torch.float64)


def take_cropped(images: Batches, index: Tensor, draws: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
    """Images that are read from files are cropped from the whole picture, and others from their stored square."""
    if not isinstance(images.stored, ImageFiles):
        return map(cropped, images.take_each(index, sizes), draws.split(sizes))
    steps = zip(index.cpu().split(sizes), draws.split(sizes), strict=True)
    return images.read_each([(rows.numpy(), each.numpy()) for rows, each in steps], sizes[0], _read_cropped)


def cropped(x: Tensor, draws: Tensor) -> Tensor:
    """A crop is never larger than its image, so the bilinear filter needs no antialiasing."""
    height, width = x.shape[2:]
    left, top, widths, heights = torch.from_numpy(crop_boxes(draws.numpy(), width, height)).to(x).T[:, :, None]
    columns, rows = _sampled_at(left, widths, width), _sampled_at(top, heights, height)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None], rows[:, :, None]), 3)
    return torch.nn.functional.grid_sample(x, grid, align_corners=False).clamp_(0, 1)


def crop_boxes(draws: np.ndarray, width: int, height: int) -> np.ndarray:
    """N×4: left, top, width and height. The uniform `draws` have an area and a ratio for each try, and then a place."""
    areas = width * height * (_AREAS[0] + (_AREAS[1] - _AREAS[0]) * draws[:, :-1, 0])
    ratios = _RATIOS[0] * (_RATIOS[1] / _RATIOS[0]) ** draws[:, :-1, 1]
    tries, whole = np.sqrt(np.stack([areas * ratios, areas / ratios], 2)).round(), np.array([width, height])
    fits = ((tries > 0) & (tries <= whole)).all(2)
    sides = tries[np.arange(len(draws)), fits.argmax(1)]
    boxes = np.hstack([np.floor(draws[:, -1] * (whole - sides + 1)), sides])
    # Where no try fits, it is the largest central crop of an allowed ratio.
    largest = np.minimum(whole, np.round([height * _RATIOS[1], width / _RATIOS[0]]))
    boxes[~fits.any(1)] = *(whole - largest) // 2, *largest
    return boxes.astype(int)


def _read_cropped(files: ImageFiles, request: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    rows, draws = request
    return files.read(files.names[rows], [partial(_resized_crop, files.resize, each) for each in draws])


def _resized_crop(resize: Resize, draws: np.ndarray, picture: Image.Image) -> Image.Image:
    left, top, width, height = crop_boxes(draws[None], *picture.size)[0].tolist()
    return Resize(resize.size, None, resize.interpolation)(picture.crop((left, top, left + width, top + height)))


def _sampled_at(starts: Tensor, lengths: Tensor, size: int) -> Tensor:
    """Where the `size` pixels of each resized span lie, on `grid_sample`'s scale. None reads outside its span."""
    centres = (torch.arange(size, device=starts.device) + 0.5) * lengths / size
    return 2 * (starts + centres.clamp(min=0.5).minimum(lengths - 0.5)) / size - 1


def _reflected(places: Tensor, size: int) -> Tensor:
    return torch.minimum(places.abs(), 2 * (size - 1) - places.abs())
