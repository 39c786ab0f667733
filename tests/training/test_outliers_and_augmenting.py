from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torch.nn.functional import pad
from torchvision import transforms
from torchvision.transforms.functional import resized_crop, to_tensor

from bench.common.hashing import derive_seed
from bench.data.image_lists import ImageFiles
from bench.data.kinds.images.outliers import pink_noise, procedural_images, shuffled_patches
from bench.data.resizing import Resize
from bench.training import ood
from bench.training.augment import crop_boxes, draw_crops, draw_shifts, shifted, take_cropped
from bench.training.batches import Batches, DeviceSamples
from bench.training.epoch import batches, draw
from bench.training.recipe import Recipe


def noise(*shape):
    return np.random.RandomState(0).randint(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("shape", [(32, 32, 3), (32, 32, 1), (10, 10, 3), (600, 600, 1)])
def test_procedural_images_fit_any_shape_and_repeat_with_the_seed(shape):
    first, again, other = (np.concatenate(list(procedural_images(noise(5, *shape), 4, seed))) for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((4, *shape), np.uint8)
    np.testing.assert_array_equal(first, again)
    assert len({image.tobytes() for image in [*first, *other]}) == 8


def test_shuffling_moves_whole_patches():
    image = noise(1, 8, 8, 3)
    (shuffled,) = shuffled_patches(image, 1, np.random.RandomState(0))

    def patches(each):
        return [each[y : y + 2, x : x + 2].tobytes() for y in range(0, 8, 2) for x in range(0, 8, 2)]

    assert patches(shuffled) != patches(image[0])
    assert sorted(patches(shuffled)) == sorted(patches(image[0]))


def test_the_noise_falls_off_between_one_over_f_and_its_square():
    images = pink_noise(noise(1, 64, 64, 1), 200, np.random.RandomState(0))[..., 0]
    amplitude = np.abs(np.fft.fft2(images))[:, 0, 1:17]
    slope = np.polyfit(np.log(np.arange(1, 17)), np.log(amplitude).mean(0), 1)[0]
    assert slope == pytest.approx(-1.5, abs=0.15)


def test_crops_and_flips_are_windows_of_the_reflected_image():
    x = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    padded = pad(x, (1, 1, 1, 1), mode="reflect")[0]
    windows = [padded[:, top : top + 8, left : left + 8] for top in range(3) for left in range(3)]

    def drawn(**switches):
        draws = draw_shifts(Recipe(**switches), (8, 8), 400, torch.manual_seed(0))
        return as_set(shifted(x.expand(400, -1, -1, -1), draws, pad=0))

    def as_set(images):
        return {each.numpy().tobytes() for each in images}

    assert drawn() == as_set(x)
    assert drawn(flip=True) == as_set([x[0], x[0].flip(2)])
    assert drawn(crop=True) == as_set(windows)
    assert drawn(crop=True, flip=True) == as_set([*windows, *(each.flip(2) for each in windows)])


@pytest.mark.parametrize(("width", "height"), [(500, 375), (32, 32), (60, 400), (900, 40)])
def test_resized_crops_have_torchvisions_distribution(width, height):
    """In the narrow pictures, many or all draws fall back to the central crop."""
    torch.manual_seed(0)
    theirs, picture = transforms.RandomResizedCrop(224), Image.new("L", (width, height))
    expected = np.array([theirs.get_params(picture, theirs.scale, theirs.ratio) for _ in range(3000)])[:, [1, 0, 3, 2]]
    ours = crop_boxes(np.random.RandomState(0).rand(30_000, 11, 2), width, height)

    def measures(boxes):
        left, top, across, down = boxes.T
        return left, top, across, down, across * down, across / down, width - left - across, height - top - down

    assert (
        min(ks_2samp(a, b, method="asymp").pvalue for a, b in zip(measures(ours), measures(expected), strict=True))
        > 1e-3
    )


CROPS = draw_crops(20, torch.Generator().manual_seed(3))


def boxes_of(width, height):
    """In the order of torchvision's arguments."""
    return crop_boxes(CROPS.numpy(), width, height)[:, [1, 0, 3, 2]].tolist()


def test_a_resized_crop_of_a_file_is_torchvisions_of_the_whole_picture():
    (picture := Image.fromarray(noise(150, 260, 3))).save("photo.png")
    files = Batches(ImageFiles(Path(), np.array([b"photo.png"] * 20), Resize(72, 0.875)), torch.zeros(20).long())
    expected = [to_tensor(resized_crop(picture, *box, [72, 72])) for box in boxes_of(260, 150)]
    assert torch.equal(torch.cat(list(take_cropped(files, torch.arange(20), CROPS, [15, 5]))), torch.stack(expected))


def test_a_resized_crop_of_a_stored_image_is_torchvisions():
    images = DeviceSamples(torch.from_numpy(noise(20, 24, 32, 3)), torch.zeros(20).long())
    pairs = zip(images.take(torch.arange(20)), boxes_of(32, 24), strict=True)
    expected = torch.stack([resized_crop(image, *box, [24, 32]) for image, box in pairs])
    torch.testing.assert_close(
        torch.cat(list(take_cropped(images, torch.arange(20), CROPS, [15, 5]))), expected, atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("from_files", [False, True])
def test_resized_crops_depend_on_the_seed_and_the_epoch_alone_and_reach_the_outliers(from_files):
    Image.fromarray(noise(16, 16, 3)).save("photo.png")
    files, labels = ImageFiles(Path(), np.array([b"photo.png"] * 6), Resize(16)), torch.zeros(6).long()
    stored = DeviceSamples(torch.from_numpy(files[:]), labels)

    def drawn(epoch, seed):
        train, recipe = Batches(files, labels) if from_files else stored, Recipe(resized_crop=True)
        inputs = train, ood.stored(stored), recipe, [3, 3], epoch
        steps = list(batches(*inputs, draw(*inputs, partial(derive_seed, seed, 0))))
        return torch.cat([each.x for each in steps] + [each.x_ood for each in steps])

    assert torch.equal(drawn(1, 0), drawn(1, 0))
    assert len(torch.cat([drawn(1, 0), drawn(1, 1), drawn(2, 0)]).unique(dim=0)) == 36
