"""The contract of a report plugin."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from bench.core.blocks import Block
from bench.core.plugin import Plugin
from bench.plugins.registry import LoadedPlugin, Registry
from bench.results.comparisons import Comparison
from bench.results.results import Results


class Report(Plugin):
    """One section of the report, under the heading `label`. Sections stand in rising `order`."""

    order: ClassVar[int] = 100

    def __init_subclass__(cls) -> None:
        cls._required = ("build",) if cls.build_for is Report.build_for else ()

    def build(self, results: Results) -> Iterable[Block]:
        for comparison in results.comparisons:
            yield from self.build_for(comparison)

    def build_for(self, comparison: Comparison) -> Iterable[Block]:
        """Define this in place of `build` where the section treats each pair alone."""
        raise NotImplementedError


def reports_in(registry: Registry) -> Mapping[str, LoadedPlugin[Report]]:
    return registry.of("reports", Report)
