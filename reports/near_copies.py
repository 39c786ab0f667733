"""The samples that were taken for near-copies of each other."""

from collections.abc import Iterator

import numpy as np

from bench import Comparison, Figure, Question, Report, Role, Text, figures, wording

SETS, SIDE = {Role.VAL: "validation", Role.TEST: "test"}, 0.85


class NearCopies(Report):
    name = "near-copies"
    label = "Near-copies"
    order, question = 23, Question.SAMPLES

    def build_for(self, comparison: Comparison) -> Iterator[Text | Figure]:
        if not comparison.stored_rows:
            return
        run, noun = comparison.stored_rows[0].stored[0], comparison.data.noun
        if found := {title: each for role, title in SETS.items() if (each := run.near_copies(role)) and len(each.rows)}:
            counts = (f"{len(f.rows):,} of {len(f.searched):,} {title} {noun}s" for title, f in found.items())
            yield Text(
                f"{wording.listed(counts)} are near-copies of training {noun}s, so these results are too good. "
                "Run the same command again, which keeps near-copies in one set.",
                lead=f"{comparison.data.label}.",
            )
        if (pairs := run.near_copy_pictures()) is not None:
            subject = "near-copies from any set, one above the other. The run folder's near-copies/ lists them all"
            yield Figure(f"near-copies-{comparison.name}", wording.caption(comparison, subject), sheet(pairs))


def sheet(pairs: np.ndarray) -> "figures.Figure":
    gap = max(1, pairs.shape[2] // 16)
    tiles = np.pad(pairs, ((0, 0), (0, 0), (0, gap), (0, 2 * gap), (0, 0)), constant_values=255)
    pixels = np.hstack([np.vstack(list(pair)) for pair in tiles]).repeat(3 // pairs.shape[-1], axis=2)
    figure, axes = figures.canvas(2 * SIDE)
    axes.imshow(pixels, interpolation="none")
    return figure
