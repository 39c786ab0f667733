"""Procedural OOD images, which need no training and no outside data.

They are equal parts of dead leaves and 1/f noise (Baradad et al., 2021), and of training images with shuffled patches.
"""

from collections.abc import Iterator

import numpy as np

from bench.data.sets import SampleArray

LEAVES, PATCHES_A_SIDE = 40, 4
_PIXELS_AT_ONCE = 1 << 18


def procedural_images(train: SampleArray, count: int, seed: int) -> Iterator[np.ndarray]:
    """`count` uint8 images of the shape of those in `train` (N×H×W×C), a few at a time and with the kinds in turn."""
    random, kinds = np.random.RandomState(seed % 2**32), (dead_leaves, pink_noise, shuffled_patches)
    each = max(1, _PIXELS_AT_ONCE // (train.shape[1] * train.shape[2]))
    for start in range(0, count, each * len(kinds)):
        drawn = np.stack([kind(train, each, random) for kind in kinds], axis=1)
        yield drawn.reshape(-1, *train.shape[1:])[: count - start]


def dead_leaves(train: SampleArray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Discs and squares of random colours that cover one another, the small ones more often."""
    _, height, width, channels = train.shape
    rows, columns = (np.linspace(0, 1, size, dtype=np.float32) for size in (height, width))
    top = np.zeros((count, height, width), np.uint8)
    for leaf in range(1, LEAVES + 1):
        y, x, size, shape = random.rand(4, count, 1, 1).astype(np.float32)
        down, across = (rows[:, None] - y) ** 2, (columns - x) ** 2
        distance = np.where(shape < 0.5, down + across, np.maximum(down, across))
        top[distance < (0.04 * 10**size) ** 2] = leaf
    # Each image has its own tint and contrast, or a network could detect them by their colours alone.
    tint, contrast = random.rand(count, 1, channels), random.uniform(0.3, 1, (count, 1, 1))
    colours = tint + contrast * (_colours(random.rand(count, LEAVES + 1, channels), random) - tint)
    return _pixels(colours)[np.arange(count)[:, None, None], top]


def pink_noise(train: SampleArray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Coloured noise whose amplitude falls as 1/f to 1/f², as that of photographs does."""
    _, height, width, channels = train.shape
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(random.randn(count, channels, height, width))
    noise = np.fft.irfft2(spectrum / frequency ** random.uniform(1, 2, (count, 1, 1, 1)), (height, width))
    noise = _colours(noise.transpose(0, 2, 3, 1), random)
    noise *= random.uniform(0.1, 0.3, (count, 1, 1, 1)) / noise.std((1, 2, 3), keepdims=True)
    return _pixels(noise + random.uniform(0.25, 0.75, (count, 1, 1, channels)))


def shuffled_patches(train: SampleArray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Training images, cut into a grid of patches that change places. They keep the ID colours and textures."""
    images, side = np.array(train[random.randint(len(train), size=count)]), PATCHES_A_SIDE
    height, width = (size // side for size in images.shape[1:3])
    whole = images[:, : side * height, : side * width]
    patches = whole.reshape(count, side, height, side, width, -1).swapaxes(2, 3).reshape(count, side**2, -1)
    patches = np.take_along_axis(patches, random.rand(count, side**2, 1).argsort(1), 1)
    whole[:] = patches.reshape(count, side, side, height, width, -1).swapaxes(2, 3).reshape(whole.shape)
    return images


def _colours(values: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Independent channels give unnaturally strong colours, so each image moves some way towards grey."""
    grey = values[..., :1]
    return grey + random.rand(len(values), *[1] * (values.ndim - 1)) * (values - grey)


def _pixels(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, 1) * 255).round().astype(np.uint8)
