"""Finds the resize that gives the pixels of a published model's own processor, by comparing them."""

from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image

from bench.common.errors import BenchError
from bench.core.network import INTERPOLATIONS
from bench.data.resizing import Resize
from bench.nets.hubs import HubNetwork
from bench.nets.processors import OWN_PLUGIN, Colours, Processor

# The mean difference in grey levels. Two libraries round the same filter differently.
_TOLERANCE = 0.6
# Widths and heights, as multiples of the input's side. With so many, every rounding of a crop's offset occurs.
_SHAPES = [(1.5 + step / 23, 1.4)[:: (-1) ** step] for step in range(12)]


def own_resize(network: HubNetwork, name: str) -> Resize:
    processor = network.processor()
    colours = Colours.of(processor, name)
    size, random = colours.size, np.random.RandomState(0)
    pictures = [
        Image.fromarray(random.randint(256, size=(round(size * height), round(size * width), 3), dtype=np.uint8))
        for width, height in _SHAPES
    ]
    expected = [colours.pixels(processor(each)) for each in pictures]

    def gives_them(resize: Resize) -> bool:
        ours = (np.asarray(resize(each)) for each in pictures)
        return all(
            a.shape == b.shape and np.abs(a - b).mean() < _TOLERANCE for a, b in zip(ours, expected, strict=True)
        )

    if gives_them(stated := Resize(size, network.crop, network.interpolation)):
        return stated
    side = _side_before_crop(processor, colours)
    filters = dict.fromkeys([network.interpolation, *INTERPOLATIONS])
    for interpolation, step, squash, rounds_down in product(filters, (0, -1, 1, -2, 2), (False, True), (False, True)):
        if gives_them(found := Resize(size, size / max(1, side + step), interpolation, squash, rounds_down)):
            return replace(found, crop=None, squash=False) if squash and found.crop == 1 else found
    raise BenchError(f"no resize and centre crop give the pixels of the processor of {name}. {OWN_PLUGIN}")


def _side_before_crop(processor: Processor, colours: Colours) -> int:
    """Measured by how wide a white stripe comes out, which covers a quarter of a square picture."""
    quarter = 2 * (colours.size // 2)
    picture = Image.new("RGB", (4 * quarter, 4 * quarter))
    picture.paste("white", (3 * quarter // 2, 0, 5 * quarter // 2, 4 * quarter))
    return round(4 * colours.pixels(processor(picture))[colours.size // 2, :, 0].sum() / 255)
