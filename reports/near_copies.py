"""The images that were taken for near-copies of each other."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bench import Figure, Report, Results, Role, Text, figures, wording

if TYPE_CHECKING:
    import matplotlib.figure

SETS, SIDE = {Role.VAL: "validation", Role.TEST: "test"}, 0.85


class NearCopies(Report):
    name = "near-copies"
    label = "Near-copies"
    order = 5

    def build(self, results: Results) -> Iterator[Text | Figure]:
        for comparison in (each for each in results.comparisons if each.stored_rows):
            run = comparison.stored_rows[0].stored[0]
            found = {title: each for role, title in SETS.items() if (each := run.near_copies(role)) and len(each.rows)}
            if found:
                counts = (f"{len(f.rows):,} of {len(f.searched):,} {title} images" for title, f in found.items())
                yield Text(
                    f"{wording.listed(counts)} are near-copies of training images, so these results are too good. "
                    "Run the same command again, which keeps near-copies in one set.",
                    lead=f"{comparison.data.label}.",
                )
            if (pairs := run.near_copy_pictures()) is not None:
                subject = "pairs of near-copies, one above the other. The run folder's near-copies/ lists them all"
                yield Figure(f"near-copies-{comparison.name}", wording.caption(comparison, subject), sheet(pairs))


def sheet(pairs: np.ndarray) -> "matplotlib.figure.Figure":
    import matplotlib.figure

    gap = max(1, pairs.shape[2] // 16)
    tiles = np.pad(pairs, ((0, 0), (0, 0), (0, gap), (0, 2 * gap), (0, 0)), constant_values=255)
    pixels = np.hstack([np.vstack(list(pair)) for pair in tiles]).repeat(3 // pairs.shape[-1], axis=2)
    figure = matplotlib.figure.Figure(figsize=(figures.WIDTH, 2 * SIDE))
    axes = figure.add_axes((0, 0, 1, 1), anchor="W")
    axes.set_axis_off()
    axes.imshow(pixels, interpolation="none")
    return figure
