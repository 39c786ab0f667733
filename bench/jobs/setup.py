"""A grid, checked and with its data at hand: where `run` and `tune` both start."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from rich.console import Console

from bench.core.errors import BenchError, disk_errors
from bench.core.files import file_name, whole_file
from bench.core.pair import Pair
from bench.core.registry import Registry
from bench.data.folder import DataFolder
from bench.data.own_images import OwnImages, load_own
from bench.data.pairs import PairData, downloads_for, load_pair, sketch_pair
from bench.jobs.grid import Grid
from bench.jobs.machines import machines_for
from bench.jobs.plan import check_size
from bench.jobs.rows import Rows
from bench.jobs.runner import Runner
from bench.jobs.trees import RowTree, Unfit, grow
from bench.reporting.build import chosen_sections
from bench.reporting.terminal import say, warn_of_broken
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.store.mirror import Mirror
from bench.store.searches import check_searches
from bench.store.spreadsheet import write_lines
from bench.store.tracking import Tracking
from bench.store.view import View


@dataclass(frozen=True)
class Subject:
    """One pair, with the rows that can run on it."""

    pair: type[Pair]
    data: PairData
    trees: Sequence[RowTree]


class Setup:
    """Making it writes nothing to the run folder. All that needs no data is checked before any is read."""

    def __init__(self, grid: Grid, console: Console, *, download: bool = True) -> None:
        self.grid, self.console = grid, console
        self.store = Store(grid.run_folder().resolve())
        self.registry = Registry(grid.plugins)
        self.rows = Rows(grid, self.registry)
        self._names, own = self.rows.asked(), grid.own()
        pairs = [] if own else list(dict.fromkeys(map(self.rows.pair, grid.pairs)))
        grown = {pair: self._grow(pair) for pair in pairs or [self.rows.own_pair()]}
        check_size((tree for trees, _ in grown.values() for tree in trees), grid.seeds)
        self.tracking = Tracking.choose(grid.tracking, self.store.root)
        Manifest.read(self.store, may_be_new=True)
        self.registry.load_all()
        self.view = View(sections=chosen_sections(grid.sections, self.registry))
        self.runner = Runner(self.store, machines_for(grid), self.registry, console)
        warn_of_broken(self.registry, console)
        self.folder, size = DataFolder.at(grid.data, self.say), self.rows.image_size
        self.downloads = {pair: downloads_for(pair, self.folder) for pair in pairs}
        self._own: OwnImages | None = None
        with disk_errors():
            data = {
                pair: sketch_pair(pair, size) if absent and not download else load_pair(pair, self.folder, size)
                for pair, absent in self.downloads.items()
            }
            if own:
                self._own = load_own(own, size, self.folder.prepared)
                # The recipe depends on the number of images.
                data, grown = {self._own.pair: self._own.data}, {self._own.pair: self._grow(self._own.pair)}
        self.subjects = [
            Subject(pair, replace(data[pair], info=replace(data[pair].info, left_out=left_out)), trees)
            for pair, (trees, left_out) in grown.items()
        ]
        for warning in self._own.warnings if self._own else ():
            self.say(f"warning: {warning}")
        for subject in self.subjects:
            for absence in subject.data.info.absences():
                self.say(f"{subject.pair.name}: {absence}")

    def say(self, text: str) -> None:
        say(self.console, text)

    @contextmanager
    def writing(self) -> Iterator[Mirror]:
        """Holds the run folder, with MLflow at hand."""
        with disk_errors(), closing(self.runner.machines), self.store.held():
            Manifest.claim(self.store, self.say)
            check_searches(self.store, self.say)
            if self._own:
                info = self._own.data.info
                with whole_file(self.store.path(f"files/{file_name(info.pair)}-{info.key[:6]}.csv")) as draft:
                    write_lines(self._own.lines, draft)
            with Mirror(self.store, self.tracking, self.say) as mirror:
                yield mirror

    def _grow(self, pair: type[Pair]) -> tuple[list[RowTree], dict[str, str]]:
        """A grid's row that cannot run here is left out. One that was asked for by name is an error."""
        trees, left_out = [], {}
        for name in self._names:
            try:
                trees.append(grow(name, pair, self.rows))
            except Unfit as unfit:
                if self.grid.methods_given:
                    raise
                left_out[name] = unfit.reason
        if not trees:
            raise BenchError(f"no row can run on {pair.name}. {' '.join(dict.fromkeys(left_out.values()))}")
        return trees, left_out
