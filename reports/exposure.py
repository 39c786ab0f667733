"""What each row saw: the OOD data of its training, its selection and its tuning."""

from collections.abc import Iterator

from bench import Column, Report, Results, Table
from bench.data.info import DataInfo
from bench.reporting import wording

TITLES = ("Method", "OOD in training", "OOD in selection paper", "Tuning", "Recipe")


class Exposure(Report):
    name = "exposure"
    label = "What each row saw"
    order = 20

    def build(self, results: Results) -> Iterator[Table]:
        for comparison in results.comparisons:
            data = comparison.data
            sources = {"av": origin(data, "train-ood"), "gen": "from a GAN of the ID images", "syn": "procedural"}
            chooser = origin(data, "val-ood") if "paper" in comparison.rows[0].runs[0].spec.evaluations else "n/a"
            lines = []
            for row in comparison.rows:
                spec = row.runs[0].spec
                training = "; ".join(sources.get(source, source) for source in spec.ood) or "none"
                recipe = "changed" if wording.departures(row) else "the paper's"
                lines.append([row.label, training, chooser, spec.tuning or "not recorded", recipe])
            notes = [
                "Under id-only no OOD image chooses the epoch. The sets that are tested on choose nothing.",
                *["No image is in two sets."] * ("test" in data.sets and not data.overlaps),
                *wording.recipe_notes(comparison),
                *wording.pretraining(comparison.rows),
                *data.caveats(),
            ]
            columns = [Column(title, align="left") for title in TITLES]
            title = wording.caption(comparison, "what each row saw")
            yield Table(f"{comparison.name}-exposure", title, columns, lines, notes=[" ".join(notes)])


def origin(data: DataInfo, role: str) -> str:
    return f"{data.sets[role].origin}, {data.sets[role].count:,} images" if role in data.sets else "real images"
