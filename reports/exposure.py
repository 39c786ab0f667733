"""What each row saw: the OOD data of its training, its selection and its tuning."""

from collections.abc import Iterator

from bench import Column, Comparison, Report, Results, Role, Row, Selection, Table, wording

TITLES = ("Method", "OOD in training", "OOD in choosing the epoch", "Tuning", "Recipe")
ABOUT_CALIBRATION = "The calibration set only backs an export's error bound: no row is fitted on it or chosen by it."


class Exposure(Report):
    name = "exposure"
    label = "What each row saw"
    order = 20

    def build(self, results: Results) -> Iterator[Table]:
        for comparison in results.comparisons:
            data = comparison.data
            sources = {
                "av": origin(comparison, Role.TRAIN_OOD),
                "gen": "from a GAN of the ID images",
                "syn": "procedural",
            }
            val_ood, leads_with_ood = origin(comparison, Role.VAL_OOD), comparison.selection == Selection.PAPER
            chooser = val_ood if leads_with_ood else "none"
            lines = []
            for row in comparison.rows:
                spec = row.spec
                training = "; ".join(sources.get(source, source) for source in spec.ood) or "none"
                label = wording.flagged(row, comparison.selection)
                lines.append([label, training, chooser, spec.tuning or "not recorded", recipe(comparison, row)])
            notes = [
                "OOD images choose the epoch only where validation AUROC does. No test set chooses anything.",
                *([f"That AUROC is against {val_ood}."] if Selection.PAPER in comparison.selections[1:] else []),
                *([ABOUT_CALIBRATION] if Role.CALIBRATION in data.sets else []),
                *(["No image is in two sets."] if Role.TEST in data.sets and not data.overlaps else []),
                *wording.recipe_notes(comparison),
                *wording.pretraining(comparison.rows),
                *data.caveats(),
            ]
            columns = [Column(title, align="left") for title in TITLES]
            title = wording.caption(comparison, "what each row saw")
            flags = wording.flag_notes(comparison.rows, comparison.selection)
            yield Table(f"{comparison.name}-exposure", title, columns, lines, notes=[*flags, " ".join(notes)])


def origin(comparison: Comparison, role: Role) -> str:
    sets = comparison.data.sets
    return f"{sets[role].origin}, {sets[role].count:,} images" if role in sets else "real images"


def recipe(comparison: Comparison, row: Row) -> str:
    if not row.trained:
        return "given weights"
    if comparison.data.of_paper:
        return "changed" if wording.departures(row) else "the paper's"
    return str(row.spec.recipe["backbone"])
