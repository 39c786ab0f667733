"""Validation curves, with the epoch that each selection chose, and the named parts of a loss."""

from collections.abc import Iterator

from bench import Comparison, Figure, Question, Report, Row, Selection, figures, wording

# The curve that decides each selection, and its title.
CURVES = {
    Selection.PAPER: ("val_auroc", "AUROC"),
    Selection.ID_ONLY: ("val_nll", "NLL"),
    Selection.ACCURACY: ("val_accuracy", "accuracy"),
}
PART = "train_loss/"
SUBJECT = "validation curves, a line for each seed. A dot marks the epoch that the curve chose"


class TrainingCurves(Report):
    name = "training-curves"
    label = "Training curves"
    order, question = 74, Question.PROTOCOL

    def build_for(self, comparison: Comparison) -> Iterator[Figure]:
        yield from self.validation(comparison)
        if parts := {row: names for row in comparison.stored_rows if (names := parts_of(row))}:
            yield self.loss_parts(comparison, parts)

    def loss_parts(self, comparison: Comparison, parts: dict[Row, list[str]]) -> Figure:
        """Each row starts a new line of panels."""
        across = min(4, max(map(len, parts.values())))
        places = [(row, part) for row, names in parts.items() for part in names + [""] * (-len(names) % across)]
        titles = [row.label if part == parts[row][0] else "" for row, part in places]
        figure, every = figures.panels(titles, across, 0.95, "epoch")
        for (row, part), axes in zip(places, every, strict=True):
            axes.set_visible(bool(part))
            for run in row.stored:
                values = [each.get(part, 0) for each in run.fit["history"]]
                axes.plot(range(1, len(values) + 1), values, color=figures.colour_of(row), linewidth=0.7)
            axes.text(0.97, 0.94, part.removeprefix(PART), transform=axes.transAxes, ha="right", va="top")
        caption = wording.caption(comparison, "each part of the training loss, a line for each seed")
        return Figure(f"loss-parts-{comparison.name}", caption, figure)

    def validation(self, comparison: Comparison) -> Iterator[Figure]:
        rows = [row for row in comparison.figure_rows if row.stored[0].fit["history"]]
        wanted = [each for each in comparison.selections if each in CURVES] or [Selection.ID_ONLY]
        shown = [each for each in wanted if all(each in run.fit["chosen"] for row in rows for run in row.stored)]
        if not (places := [(row, each) for row in rows for each in shown]):
            return
        titles = [wording.flagged(row, comparison.selection) if each == shown[0] else "" for row, each in places]
        figure, every = figures.panels(titles, 6, 0.95, "epoch")
        for (row, selection), axes in zip(places, every, strict=True):
            curve, title = CURVES[selection]
            for run in row.stored:
                values, chosen = [each[curve] for each in run.fit["history"]], run.fit["chosen"][selection]
                axes.plot(range(1, len(values) + 1), values, color=figures.colour_of(row), linewidth=0.7, alpha=0.7)
                axes.plot(chosen, values[chosen - 1], "o", color=figures.colour_of(row), markeredgecolor="white")
            corner = (0.94, "top") if selection == Selection.ID_ONLY else (0.06, "bottom")
            axes.text(0.97, corner[0], title, transform=axes.transAxes, ha="right", va=corner[1], color="#4a535e")
        yield Figure(f"training-curves-{comparison.name}", wording.figure_caption(comparison, SUBJECT), figure)


def parts_of(row: Row) -> list[str]:
    names = (name for run in row.stored for measured in run.fit["history"] for name in measured)
    return list(dict.fromkeys(name for name in names if name.startswith(PART)))
