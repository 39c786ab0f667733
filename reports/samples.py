"""A threshold to move, and the samples that fool each row."""

from collections.abc import Iterator

from bench import Comparison, Question, Report, Widget, widgets


class Samples(Report):
    name = "samples"
    label = "Thresholds and samples"
    order, question = 20, Question.SAMPLES

    def build_for(self, comparison: Comparison) -> Iterator[Widget]:
        if comparison.stored_rows:
            yield widgets.samples(comparison)
