"""The interactive parts of the page. Each has a module that computes its data, a template and a script."""

from bench.reporting.widgets.choices import measured, ood_choices
from bench.reporting.widgets.ranking import ranking
from bench.reporting.widgets.samples import samples

__all__ = ["measured", "ood_choices", "ranking", "samples"]
