"""The images behind the numbers: the least and most uncertain ones, and the generated ones."""

from collections.abc import Iterator, Mapping

import numpy as np

from bench import Comparison, Figure, Question, Report, Role, figures, wording

Strips = Mapping[str, Mapping[str, np.ndarray | None]]
"""Images by the row's label, then by the column's title."""

PER_STRIP, COLUMNS, LABEL_WIDTH = 8, 3, 1.7


class Pictures(Report):
    name = "pictures"
    label = "Pictures"
    order, question = 21, Question.SAMPLES

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        subject = "the test images at the extremes, from the most extreme on the left, for the first seed"
        for number, figure in enumerate(sheets(extremes(comparison, comparison.selection)), start=1):
            name = f"pictures-{comparison.name}" + (f"-{number}" if number > 1 else "")
            yield Figure(name, wording.figure_caption(comparison, subject, comparison.selection), figure)
        for figure in sheets(outliers(comparison)):
            subject = "the OOD images that rows were trained on"
            yield Figure(f"training-ood-{comparison.name}", wording.figure_caption(comparison, subject), figure)


def extremes(comparison: Comparison, selection: str) -> Strips:
    strips = {}
    for row in comparison.figure_rows:
        run = row.stored[0]
        unknown = {name: run.pictures(selection, Role.ood_test(name)) for name in run.data.ood_sets}
        trusted = {f"{name}, most trusted": each.get("trusted") for name, each in unknown.items()}
        known = run.pictures(selection, Role.TEST)
        uncertain = {f"ID, most {kind}": known.get(kind) for kind in ("aleatoric", "epistemic")}
        strips[wording.flagged(row, selection)] = trusted | uncertain
    return strips


def outliers(comparison: Comparison) -> Strips:
    seen = {row.label: row.stored[0].training_pictures() for row in comparison.figure_rows}
    return {
        label: {"OOD training images": each["outliers"], "The GAN's ordinary samples": each.get("ordinary")}
        for label, each in seen.items()
        if "outliers" in each
    }


def sheets(strips: Strips) -> Iterator["figures.Figure"]:
    titles = list(dict.fromkeys(title for row in strips.values() for title, each in row.items() if each is not None))
    return (sheet(strips, titles[start : start + COLUMNS]) for start in range(0, len(titles), COLUMNS))


def sheet(strips: Strips, titles: list[str]) -> "figures.Figure":
    width = (figures.WIDTH - LABEL_WIDTH) / COLUMNS
    line = (width - 0.15) / PER_STRIP + 0.06
    height = line * len(strips) + 0.35
    figure, axes = figures.canvas(height)
    for column, title in enumerate(titles):
        axes.text(LABEL_WIDTH + column * width, 0.2, title)
    for index, (label, row) in enumerate(strips.items()):
        top, side = 0.3 + index * line, line - 0.06
        axes.text(LABEL_WIDTH - 0.1, top + side / 2, label, ha="right", va="center")
        for column, images in enumerate(map(row.get, titles)):
            left = LABEL_WIDTH + column * width
            if images is None:
                axes.text(left, top + side / 2, "n/a", va="center", color="#4a535e")
                continue
            tiles = np.pad(images[:PER_STRIP], ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=255)
            strip = np.hstack(list(tiles)).repeat(3 // images.shape[-1], axis=2)
            axes.imshow(strip, extent=(left, left + side * len(tiles), top + side, top), interpolation="none")
    axes.set(xlim=(0, figures.WIDTH), ylim=(height, 0))
    return figure
