"""Images with more than 8 bits a value. Pillow's own conversion would turn them white, or nearly black."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from bench.common.errors import BenchError

EIGHT_BITS, _SIXTEEN_BITS = 255, 65535
_LEVELS = (EIGHT_BITS, 1023, 4095, 16383, _SIXTEEN_BITS)
# One dark image is no evidence of the rarer depths.
_LEVELS_OF_ONE = (EIGHT_BITS, 4095, _SIXTEEN_BITS)
# Pillow keeps only the high bytes of 16-bit colour. Decoding in the other byte order gives the low ones.
_OTHER_ORDER = {
    f"{mode};16{order}": f"{mode};16{other}" for mode in ("RGB", "RGBA") for order, other in ("BL", "LB", "NB")
}


def deep_values(picture: Image.Image, reopen: Callable[[Any], Image.Image]) -> np.ndarray | None:
    """H×W or H×W×C values, if it has more than 8 bits. Colour needs an image whose file is not yet loaded."""
    if picture.mode == "F" or picture.mode.startswith("I"):
        values, largest = np.asarray(picture), 1 if picture.mode == "F" else _SIXTEEN_BITS
        if not 0 <= values.min() <= values.max() <= largest:
            raise BenchError(f"its values are not from 0 to {largest}; save it with 8 or 16 bits")
        return values
    tiles, file = [_in_other_order(tile) for tile in getattr(picture, "tile", ())], getattr(picture, "filename", "")
    if not file or not tiles or None in tiles or picture.tell():
        return None
    with reopen(file) as again:
        again.tile = tiles  # type: ignore[attr-defined]
        return np.asarray(picture).astype(np.uint16) << 8 | np.asarray(again)


def peak_of(values: np.ndarray | None) -> int:
    """The largest whole value that a pixel and two of its neighbours reach, so that hot pixels do not count.

    Nor does 65,535, with which cameras of any depth mark a saturated or dead pixel.
    """
    if values is None or values.dtype.kind == "f":
        return 0
    colours = np.atleast_3d(values)[..., :3]
    own = reduce(np.maximum, np.where(colours == _SIXTEEN_BITS, 0, colours).transpose(2, 0, 1))
    padded, brightest, second = np.pad(own, 1), np.zeros_like(own), np.zeros_like(own)
    for top, left in set(product(range(3), repeat=2)) - {(1, 1)}:
        neighbour = padded[top : top + own.shape[0], left : left + own.shape[1]]
        np.maximum(second, np.minimum(brightest, neighbour), out=second)
        np.maximum(brightest, neighbour, out=brightest)
    return int(np.minimum(own, second).max())


def white_level_of(peak: int) -> int:
    """That of a set whose largest value, without hot pixels, is `peak`."""
    return next(level for level in _LEVELS if peak <= level)


def level_for(values: np.ndarray, white_level: int) -> int:
    """The set's level, unless this image is clearly of a greater depth."""
    if (peak := peak_of(values)) <= (white_level if white_level == EIGHT_BITS else 2 * white_level):
        return white_level
    return next(level for level in _LEVELS_OF_ONE if peak <= level)


def eight_bits(picture: Image.Image, values: np.ndarray, level: int | None) -> Image.Image:
    """`level` is the whole value that is white. Without it, that is the largest that 16 bits hold."""
    if level is None or values.dtype.kind == "f":
        pixels = (values.astype(np.float32) * (255 if values.dtype.kind == "f" else 255 / _SIXTEEN_BITS)).round()
    else:
        # Dropping the low bits undoes each usual way to widen 8 bits.
        pixels = np.minimum(values // ((level + 1) // 256), 255)
        if values.shape[2:] == (4,):
            pixels[..., 3] = values[..., 3] // ((white_level_of(int(values[..., 3].max())) + 1) // 256)
    if getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        # This TIFF says that 0 is white, which Pillow heeds only at 8 bits.
        pixels = 255 - pixels
    return Image.fromarray(pixels.astype(np.uint8))


def _in_other_order(tile: Any) -> Any:
    raw, *rest = tile[3] if isinstance(tile[3], tuple) and tile[3] else [tile[3]]
    if not isinstance(raw, str) or raw not in _OTHER_ORDER:
        return None
    arguments = (_OTHER_ORDER[raw], *rest) if isinstance(tile[3], tuple) else _OTHER_ORDER[raw]
    # Newer versions of Pillow have named tuples here.
    return getattr(type(tile), "_make", tuple)((*tile[:3], arguments))
