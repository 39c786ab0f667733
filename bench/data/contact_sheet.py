"""A picture of a pair: a row of images from each of its sets."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bench.data.image_lists import AbsentSet
from bench.data.pairs import PairData

_PER_ROW, _TILE, _MARGIN = 16, 64, 170


def draw_contact_sheet(data: PairData, path: Path) -> None:
    sheet = Image.new("RGB", (_MARGIN + _PER_ROW * (_TILE + 2), len(data.sets) * (_TILE + 6)), "white")
    pen = ImageDraw.Draw(sheet)
    for row, (role, images) in enumerate(data.sets.items()):
        top = row * (_TILE + 6) + 3
        pen.text((6, top + 16), f"{role}\n{data.info.sets[role].origin}", fill="black", font_size=13)
        spread = np.unique(np.linspace(0, images.count - 1, _PER_ROW).astype(int))
        for column, pixels in enumerate(() if isinstance(images, AbsentSet) else images.samples()[spread]):
            tile = Image.fromarray(pixels.squeeze()).resize((_TILE, _TILE), Image.Resampling.NEAREST)
            sheet.paste(tile, (_MARGIN + column * (_TILE + 2), top))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
