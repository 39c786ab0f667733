"""Runs rows under a study's conditions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from bench.common.console import say
from bench.common.errors import BenchError
from bench.common.words import listed
from bench.config.grid import Grid, RowDefinition
from bench.core.blocks import Block
from bench.core.pair import Pair
from bench.data.folder import DataFolder
from bench.data.pairs import PairData, downloads_for, load_pair
from bench.data.resizing import IMAGE_SIZE
from bench.execution.machines import machines_for
from bench.execution.runner import Runner
from bench.planning.building import row_tree
from bench.planning.plan import plan
from bench.planning.rows import Rows
from bench.planning.trees import RowTree
from bench.plugins.registry import Registry
from bench.reporting.terminal import warn_of_broken
from bench.results.comparisons import Comparison, compare
from bench.results.runs import Run
from bench.store.folder import Failure, Store
from bench.store.manifest import Manifest


@dataclass(frozen=True)
class Condition:
    data: PairData
    trees: Sequence[RowTree]


@dataclass(frozen=True)
class StudyPage:
    title: str
    lead: str
    sections: Mapping[str, Callable[[], Iterable[Block]]]
    """By title."""
    lines: Sequence[Mapping[str, Any]]
    """The lines of the CSV."""


class DryRunEnded(Exception):
    """Nothing was trained, so the study has nothing to read."""


class Study:
    def __init__(self, grid: Grid, console: Console, *, dry_run: bool = False) -> None:
        self.dry_run, self.say = dry_run, partial(say, console)
        self.registry, self.store = Registry(grid.plugins), Store((grid.out or Path("runs/studies")).resolve())
        # A study's images are 32×32, whatever size a pretrained backbone would choose.
        self.grid = grid = replace(grid, image_size=IMAGE_SIZE)
        self.rows = Rows(grid, self.registry)
        self.runner = Runner(self.store, machines_for(grid, self.say), self.registry, console)
        self.folder = DataFolder.at(grid.data, self.say)
        self.failures: list[Failure] = []
        Manifest.read(self.store, may_be_new=True)
        warn_of_broken(self.registry, console)

    def methods(self, default: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.rows.choose, self.grid.methods or default)))

    def pair(self) -> type[Pair]:
        if len(self.grid.pairs) != 1:
            raise BenchError("a study runs on one pair at a time. Give --pairs one name.")
        if (pair := self.rows.pair(self.grid.pairs[0])).kind != Pair.kind:
            raise BenchError(f"a study changes images, and {pair.name} has {pair.kind}. Choose another pair.")
        return pair

    def data(self, pair: type[Pair]) -> PairData:
        if self.dry_run and (absent := downloads_for(pair, self.folder)):
            self.say(f"Would download {listed(absent)}. The jobs depend on it: run `bench data fetch` first.")
            raise DryRunEnded
        return load_pair(pair, self.folder).without_calibration()

    def trees(self, names: Iterable[str], pair: type[Pair]) -> list[RowTree]:
        return [row_tree(name, pair, self.rows, sweep=False) for name in names]

    def varied(self, row: str, parameter: str, value: float, pair: type[Pair]) -> RowTree:
        """`row` with one parameter fixed, whatever the settings say."""
        name = f"{row}-{parameter}-{value:g}"
        rows = {**self.grid.rows, name: RowDefinition(row)}
        grid = replace(self.grid, rows=rows, overrides={**self.grid.overrides, f"{name}.{parameter}": value})
        return row_tree(name, pair, Rows(grid, self.registry), sweep=False)

    def run(self, conditions: Sequence[Condition]) -> list[Comparison]:
        """A comparison for each condition. The runs are cached in the folder, but stay out of its report."""
        planned = plan([(each.data, each.trees) for each in conditions], self.grid.seeds)
        if self.dry_run:
            self.runner.announce(f"Study {self.grid.name}", planned.jobs, dry_run=True)
            raise DryRunEnded
        with self.store.held():
            Manifest.claim(self.store, self.say)
            self.failures += self.runner.run(self.runner.announce(f"Study {self.grid.name}", planned.jobs))
        infos = [each.data.info for each in conditions]
        runs = ([Run(spec, info, self.store) for spec in planned.runs if spec.data == info.key] for info in infos)
        return [next(compare(each)) for each in runs]
