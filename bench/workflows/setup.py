"""A grid, checked and with its data loaded: where `run` and `tune` both start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import torch
from rich.console import Console

from bench.common.checksums import sha256
from bench.common.console import say
from bench.common.errors import BenchError, disk_errors
from bench.common.hashing import digest
from bench.config.grid import Grid
from bench.core.pair import Pair, TextPair
from bench.core.roles import Role
from bench.data.corruptions import with_corruptions
from bench.data.download import DownloadError
from bench.data.folder import DataFolder
from bench.data.image_lists import AbsentSet
from bench.data.kinds import InputKind, kind_named
from bench.data.own.listing import EncoderChoice, OwnData
from bench.data.own.pair import OwnPair, declared, load_own
from bench.data.pairs import PairData, downloads_for, load_pair, outline_without_train, placeholder_pair
from bench.data.text_pairs import as_own_data
from bench.execution.machines import machines_for
from bench.execution.runner import Runner
from bench.planning.building import Unsupported, row_tree
from bench.planning.given_heads import further_classes
from bench.planning.origins import Origin
from bench.planning.plan import check_size
from bench.planning.rows import Rows
from bench.planning.trees import RowTree
from bench.plugins.registry import Registry
from bench.reporting.build import chosen_sections
from bench.reporting.sections import reports_in
from bench.reporting.terminal import warn_of_broken
from bench.results.view import View
from bench.store.folder import Failure, Store
from bench.store.manifest import Manifest
from bench.store.searches import check_searches
from bench.tasks.given import StoreWeights
from bench.tracking.address import Tracking
from bench.tracking.mirror import Mirror
from bench.training.devices import exact
from bench.workflows.listings import write_listings


@dataclass(frozen=True)
class PairRows:
    """One pair, with the rows that can run on it."""

    pair: type[Pair]
    data: PairData
    trees: Sequence[RowTree]
    own: OwnPair | None = None
    """If it was read from tables or folders of the user's kind."""


Loaded = OwnPair | tuple[type[Pair], PairData]


class Setup:
    """Making it writes nothing to the run folder. All that needs no data is checked before any is read."""

    def __init__(self, grid: Grid, console: Console, *, download: bool = True) -> None:
        self.grid, self.console = grid, console
        self.store = Store(grid.run_folder().resolve())
        self.registry = Registry(grid.plugins).with_classes(grid.objects.classes)
        self.manifest = Manifest.read(self.store, may_be_new=True)
        """As it was before this command."""
        self._swept = [Rows(each, self.registry) for each in grid.swept()]
        self.rows = self._swept[0]
        self._names, own = self.rows.asked(), grid.own()
        pairs = [] if own else list(dict.fromkeys(map(self.rows.pair, grid.pairs)))
        # Whether a published head is used, and so which rows can run, depends on the data's classes.
        for pair in [declared(grid.kind, own)] if own else map(_as_declared, pairs):
            if not self.rows.architecture_on(pair).from_hub:
                check_size(self._row_trees(pair, None)[0] * (len(pairs) or 1), grid.seeds)
        self.tracking = Tracking.choose(grid.tracking, self.store.root)
        self.registry.load_all()
        reports_in(self.registry)
        self.view = View(sections=chosen_sections(grid.sections, self.registry))
        self.runner = Runner(self.store, machines_for(grid, self.say), self.registry, console, grid.stack)
        warn_of_broken(self.registry, console)
        self.folder = DataFolder.at(grid.data, self.say)
        self.downloads = {pair: downloads_for(pair, self.folder) for pair in pairs}
        self.unavailable: list[Failure] = []
        """The pairs whose data could not be downloaded."""
        with disk_errors():
            self.pairs = (
                [self._with_rows(partial(self._load_own, own, grid.kind, Pair))]
                if own
                else list(self._load(download=download))
            )
        check_size((tree for each in self.pairs for tree in each.trees), grid.seeds)
        if len(set(map(sha256, grid.weights))) < len(grid.weights):
            raise BenchError("two files of --weights are the same, and would count as two seeds. Give each once.")
        self._warn()

    def _warn(self) -> None:
        for own in (each.own for each in self.pairs if each.own):
            for line in (*own.summary(), *(f"warning: {warning}" for warning in own.warnings)):
                self.say(line)
        for remark in dict.fromkeys(each for on_pair in self.pairs for each in _remarks(on_pair.data, on_pair.trees)):
            self.say(f"warning: {remark}")
        for on_pair in self.pairs:
            for absence in on_pair.data.info.absences():
                self.say(f"{on_pair.pair.name}: {absence}")

    def say(self, text: str) -> None:
        say(self.console, text)

    @contextmanager
    def writing(self) -> Iterator[Mirror]:
        """Locks the run folder, and starts the MLflow mirror."""
        with disk_errors(), closing(self.runner.machines), self.store.held():
            Manifest.claim(self.store, self.say)
            check_searches(self.store, self.say)
            for task in (task for each in self.pairs for task in _local_weights(each)):
                task.save(self.store)
            for own in (each.own for each in self.pairs if each.own):
                write_listings(own, self.store)
            with Mirror(self.store, self.tracking, self.say) as mirror:
                yield mirror

    def _load(self, *, download: bool) -> Iterator[PairRows]:
        def load(pair: type[Pair], train_seen: bool, further: Sequence[str]) -> Loaded:
            if issubclass(pair, TextPair):
                return self._load_own(as_own_data(pair, self.folder), kind_named(pair.kind), pair, train_seen, further)
            resize = self.rows.resize(pair)
            if outline := outline_without_train(pair, self.folder, resize.size, download=download):
                # A refusal must not wait until the other sets are downloaded and read.
                self._row_trees(pair, outline)
            if self.downloads[pair] and not download:
                return pair, outline or placeholder_pair(pair, resize.size)
            return pair, load_pair(pair, self.folder, resize, train_seen=train_seen)

        # The jobs on texts depend on their embeddings, so a dry run cannot plan those that it would have to download.
        for pair in (
            each for each, absent in self.downloads.items() if download or not (absent and issubclass(each, TextPair))
        ):
            try:
                yield self._with_rows(partial(load, pair))
            except DownloadError as error:
                self.unavailable.append(Failure(f"download the data of {pair.name}", str(error), log=""))
                if len(self.unavailable) == len(self.downloads):
                    raise
                self.say(f"warning: {pair.name} is left out: {error}")

    def _load_own(
        self, own: OwnData, kind: type[InputKind], plugin: type[Pair], train_seen: bool, further: Sequence[str]
    ) -> OwnPair:
        pair, slots = declared(kind, own), () if self.grid.ray else self.runner.machines.slots
        if len({rows.encoder_on(pair) for rows in self._swept}) > 1:
            raise BenchError("the backbones of --sweep embed differently. Run them one by one, with the same --out.")
        device = next((each for each in slots if each.startswith("cuda")), "cpu")
        with exact(torch.device(device if kind.default_encoder else "cpu")):
            return load_own(
                kind,
                replace(own, encoder=EncoderChoice(self.rows.encoder_on(pair), self.rows.keeps_head, device)),
                self.rows.resize(pair),
                self.folder.prepared,
                train_seen=train_seen,
                trains_network=not (train_seen and self.rows.keeps_head),
                further_classes=further,
                plugin=plugin,
            )

    def _with_rows(self, load: Callable[[bool, Sequence[str]], Loaded]) -> PairRows:
        """`load` is told whether the network has seen the training images, and which other classes it can answer."""

        def loaded(train_seen: bool, further: Sequence[str]) -> tuple[type[Pair], PairData, OwnPair | None]:
            made = load(train_seen, further)
            return (made.pair, made.data, made) if isinstance(made, OwnPair) else (*made, None)

        pair, data, own = loaded(bool(self.grid.weights), ())
        trees, left_out = self._row_trees(pair, data)
        given = [origin.row for origin in _pretrained(trees) if not origin.trains]
        further = [
            name
            for row in given
            for each in row.checkpoints
            for name in further_classes(row.architecture, each.file, data.info)
        ]
        if further or (not self.grid.weights and any(tree.has_given_network for tree in trees)):
            pair, data, own = loaded(True, further)
            trees, left_out = self._row_trees(pair, data)
        if self.grid.corruptions:
            data = with_corruptions(data, self.folder.prepared)
        note = " ".join(filter(None, [data.info.note, *dict.fromkeys(_remarks(data, trees))]))
        return PairRows(pair, replace(data, info=replace(data.info, left_out=left_out, note=note)), trees, own)

    def _row_trees(self, pair: type[Pair], data: PairData | None) -> tuple[list[RowTree], dict[str, str]]:
        """A grid's row that cannot run here is left out. One that was asked for by name is an error."""
        trees, left_out = list[RowTree](), {}
        for name in self._names:
            try:
                asked = product(self._swept, self.rows.variants(name))
                variants = [row_tree(name, pair, rows, data, values=values) for rows, values in asked]
                trees += {digest(each.params(), each.recipe()): each for each in variants}.values()
            except Unsupported as error:
                if not self.rows.is_optional(name):
                    raise
                left_out[name] = error.reason
        if not trees:
            # Missing images cost only this pair, as a failed download does.
            kind = DownloadError if data and isinstance(data.sets[Role.TRAIN], AbsentSet) else BenchError
            raise kind(f"no row can run on {pair.name}. {' '.join(dict.fromkeys(left_out.values()))}")
        trained = (origin.row for tree in trees for origin in tree.origins if origin.trains)
        self.rows.check_used({row.recipe.augment for row in trained})
        if len({rows.resize(pair) for rows in self._swept}) > 1:
            raise BenchError(
                "the backbones of --sweep take different images. Run them one by one, with the same --out."
            )
        if self.grid.sweep and len({tree.row.name for tree in trees}) == len(trees):
            raise BenchError(f"--sweep {self.grid.sweep} changes none of the rows. Name one that has it in --methods.")
        return trees, left_out


def _as_declared(pair: type[Pair]) -> type[Pair]:
    """A pair of texts gets the settings of its kind."""
    is_read = issubclass(pair, TextPair)
    return declared(kind_named(pair.kind), OwnData(Path(f"{pair.name}.csv")), pair.settings) if is_read else pair


def _pretrained(trees: Sequence[RowTree]) -> list[Origin]:
    """One for each way in which given weights are used."""
    origins = (origin for tree in trees for origin in tree.origins if origin.row.pretrained)
    return list({(each.row.architecture, type(each), each.row.recipe.weights_key): each for each in origins}.values())


def _local_weights(on_pair: PairRows) -> Iterator[StoreWeights]:
    for origin in _pretrained(on_pair.trees):
        tasks = (origin.storing_weights(on_pair.data.info, number) for number in range(len(origin.row.checkpoints)))
        yield from (task for task in tasks if task.is_local)


def _remarks(data: PairData, trees: Sequence[RowTree]) -> Iterator[str]:
    yield from (remark for origin in _pretrained(trees) for remark in origin.remarks(data))
    trained = (origin.row for tree in trees for origin in tree.origins if origin.trains)
    yield from (remark for row in trained if row.augmentation for remark in row.augmentation.remarks())
