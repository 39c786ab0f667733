"""A sample as a report shows it: a small picture, a text, or the cells of a table."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypedDict

import numpy as np
from PIL import Image

from bench.common.words import one_line
from bench.data.sets import SampleArray

MOST_CELLS = 24
_SIDE, _AT_ONCE, _LONGEST_CELL = 80, 64, 60


class Preview(TypedDict, total=False):
    picture: str
    """A `data:` URI."""
    text: str
    cells: list[list[str]]
    """Each column's name and value."""
    id: str
    """Its cell in the table's ID column."""


Previews = Mapping[str, Mapping[str, Preview]]
"""By the set's role, and by the sample's place in it."""


def data_uri(image: Image.Image, quality: int = 80) -> str:
    image.convert("RGB").save(buffer := io.BytesIO(), "WEBP", quality=quality, method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def of_pictures(
    stored: SampleArray, places: np.ndarray, preview: Callable[[np.ndarray], np.ndarray | None]
) -> Iterator[Preview]:
    """`preview` is that of the samples' kind."""
    for start in range(0, len(places), _AT_ONCE):
        if (pictures := preview(stored[places[start : start + _AT_ONCE]])) is None:
            return
        for pixels in pictures:
            image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
            image.thumbnail((_SIDE, _SIDE))
            # A tiny image is shown enlarged, and its artefacts with it.
            yield {"picture": data_uri(image, 92 if max(image.size) <= 32 else 70)}


def of_cells(names: Iterable[object], values: Iterable[object]) -> Preview:
    cells = [[one_line(str(each), _LONGEST_CELL) for each in cell] for cell in zip(names, values, strict=True)]
    rest = [["…", f"{len(cells) - MOST_CELLS:,} more"]] if cells[MOST_CELLS:] else []
    return {"cells": cells[:MOST_CELLS] + rest}
