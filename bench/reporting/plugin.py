"""The contract of a report plugin."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from bench.core.blocks import Block
from bench.core.plugin import Plugin
from bench.plugins.registry import LoadedPlugin, Registry
from bench.results.results import Results


class Report(Plugin):
    """One section of the report, under the heading `label`. Sections stand in rising `order`."""

    order: ClassVar[int] = 100
    _required = ("build",)

    def build(self, results: Results) -> Iterable[Block]:
        raise NotImplementedError


def reports_in(registry: Registry) -> Mapping[str, LoadedPlugin[Report]]:
    return registry.of("reports", Report)
