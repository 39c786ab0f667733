"""A suite of corrupted copies of any test set, with the constants of CIFAR-10-C (Hendrycks and Dietterich, 2019)."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from bench.common.errors import BenchError
from bench.common.hashing import derive_seed
from bench.core.roles import Role
from bench.data import splits
from bench.data.info import SetInfo
from bench.data.pairs import PairData
from bench.data.sets import SampleSet, SetCache

# Raise this when the images change.
_REVISION = 1
_MOST_IMAGES, _MOST_BYTES = 2000, 64 << 20

Random = np.random.RandomState


def gaussian_noise(x: np.ndarray, std: float, random: Random) -> np.ndarray:
    return x + std * random.randn(*x.shape)


def shot_noise(x: np.ndarray, photons: float, random: Random) -> np.ndarray:
    return random.poisson(x * photons) / photons


def impulse_noise(x: np.ndarray, share: float, random: Random) -> np.ndarray:
    draws = random.rand(*x.shape)
    return np.where(draws < share, draws < share / 2, x)


def speckle_noise(x: np.ndarray, std: float, random: Random) -> np.ndarray:
    return x + x * std * random.randn(*x.shape)


def gaussian_blur(x: np.ndarray, std: float, _: Random) -> np.ndarray:
    """`std` is in pixels of a 32×32 image."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(x, (*[std * len(x) / 32] * 2, 0), mode="nearest")


def brightness(x: np.ndarray, gain: float, _: Random) -> np.ndarray:
    """Adds to the V of HSV, which is the largest channel."""
    value = x.max(2, keepdims=True)
    return np.where(value > 0, x / value.clip(1e-9), 1) * (value + gain).clip(max=1)


def contrast(x: np.ndarray, factor: float, _: Random) -> np.ndarray:
    return (mean := x.mean((0, 1))) + factor * (x - mean)


def pixelate(x: np.ndarray, share: float, _: Random) -> np.ndarray:
    image, box = _to_pillow(x), Image.Resampling.BOX
    return np.asarray(image.resize((int(share * len(x)),) * 2, box).resize(image.size, box)).reshape(x.shape) / 255


def jpeg_compression(x: np.ndarray, quality: float, _: Random) -> np.ndarray:
    _to_pillow(x).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file)).reshape(x.shape) / 255


SEVERITIES: dict[Callable[[np.ndarray, float, Random], np.ndarray], Sequence[float]] = {
    gaussian_noise: (0.04, 0.06, 0.08, 0.09, 0.10),
    shot_noise: (500, 250, 100, 75, 50),
    impulse_noise: (0.01, 0.02, 0.03, 0.05, 0.07),
    speckle_noise: (0.06, 0.1, 0.12, 0.16, 0.2),
    gaussian_blur: (0.4, 0.6, 0.7, 0.8, 1),
    brightness: (0.05, 0.1, 0.15, 0.2, 0.3),
    contrast: (0.75, 0.5, 0.4, 0.3, 0.15),
    pixelate: (0.95, 0.9, 0.85, 0.75, 0.65),
    jpeg_compression: (80, 65, 58, 50, 40),
}
"""Each maps an H×W×C image in [0, 1] to another, at one of these five strengths."""


def with_corruptions(data: PairData, cache: SetCache) -> PairData:
    test, shape = data.sets[Role.TEST], data.info.shape
    rows = splits.cut(np.arange(test.count), min(_MOST_IMAGES, _MOST_BYTES // math.prod(shape)))
    which = f"{len(rows):,} of the {test.count:,} test images" if len(rows) < test.count else "the test images"
    caveat = f"remade from {which} with CIFAR-10-C's constants, and not comparable with the published sets"
    pixels, labels = (None, None) if data.is_placeholder else (test.samples()[rows], test.labels()[rows])
    sets, infos = dict(data.sets), dict(data.info.sets)
    for kind, strengths in SEVERITIES.items():
        for severity, strength in enumerate(strengths, start=1):
            if (role := Role.shifted(f"{kind.__name__}-{severity}")) in sets:
                raise BenchError(f"{data.info.pair} has its own {role.shift!r}. Leave out --corruptions.")
            if pixels is None or labels is None:
                sets[role] = SampleSet(test.folder, len(rows), f"{test.fingerprint} {role}")
            else:
                images = _corrupted(pixels, kind, strength, derive_seed(0, 0, role) % 2**32)
                sets[role] = cache.set_of([_REVISION, test.fingerprint, role], images, labels, shape)
            infos[role] = SetInfo("Corruptions", len(rows), sets[role].fingerprint, caveat, is_corrupted_by_us=True)
    return replace(data, info=replace(data.info, sets=infos), sets=sets)


def _corrupted(pixels: np.ndarray, kind: Callable[..., np.ndarray], strength: float, seed: int) -> Iterator[np.ndarray]:
    random = Random(seed)
    return (_to_uint8(kind(image / 255, strength, random)) for image in pixels)


def _to_uint8(x: np.ndarray) -> np.ndarray:
    return (255 * x.clip(0, 1)).round().astype(np.uint8)


def _to_pillow(x: np.ndarray) -> Image.Image:
    return Image.fromarray(_to_uint8(x).squeeze())
