"""What each row saw: the OOD data of its training, its selection and its tuning."""

from collections.abc import Iterator

from bench import Column, Comparison, Question, Report, Role, Row, Selection, Table, wording

TITLES = ("Method", "OOD in training", "OOD in choosing the epoch", "Tuning", "Recipe")
ABOUT_CALIBRATION = "The calibration set only backs an export's error bound: no row is fitted on it or chosen by it."


class Exposure(Report):
    name = "exposure"
    label = "What each row saw"
    order, question = 75, Question.PROTOCOL

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        data, noun, val_ood = comparison.data, comparison.data.noun, origin(comparison, Role.VAL_OOD)
        sources = {"av": origin(comparison, Role.TRAIN_OOD), "gen": "from a GAN of the ID images", "syn": "procedural"}
        chooser = val_ood if comparison.selection.sees_ood else "none"
        lines = []
        for row in comparison.rows:
            training = "; ".join(sources.get(source, source) for source in row.spec.ood) or "none"
            pictures = wording.augmentation_params(row).get("pictures", "syn")
            training += f"; the pictures of {pictures} are mixed in" if pictures not in ("syn", "none") else ""
            label = wording.flagged(row, comparison.selection)
            lines.append([label, training, chooser, row.spec.tuning or "not recorded", recipe(comparison, row)])
        notes = [
            f"OOD {noun}s choose the epoch only where validation AUROC does. No test set chooses anything.",
            *([f"That AUROC is against {val_ood}."] if Selection.PAPER in comparison.selections[1:] else []),
            *([ABOUT_CALIBRATION] if Role.CALIBRATION in data.sets else []),
            *([f"No {noun} is in two sets."] if Role.TEST in data.sets and not data.overlaps else []),
            *wording.recipe_notes(comparison),
            *wording.pretraining(comparison.rows),
            *data.caveats(),
        ]
        columns = [Column(title, align="left") for title in TITLES]
        title = wording.caption(comparison, "what each row saw")
        flags = wording.flag_notes(comparison.rows, comparison.selection)
        yield Table(f"{comparison.name}-exposure", title, columns, lines, notes=[*flags, " ".join(notes)])


def origin(comparison: Comparison, role: Role) -> str:
    sets, noun = comparison.data.sets, comparison.data.noun
    return f"{sets[role].origin}, {sets[role].count:,} {noun}s" if role in sets else f"real {noun}s"


def recipe(comparison: Comparison, row: Row) -> str:
    if not row.trained:
        return "given weights"
    if comparison.data.of_paper:
        return "changed" if wording.departures(row) else "the paper's"
    return ", ".join(filter(None, [row.spec.recipe["backbone"], wording.augmentation(row)]))
