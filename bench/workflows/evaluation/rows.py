"""Which rows can run on a model in memory with the sets that came with it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.config.grid import Grid, Settings
from bench.config.keywords import Objects
from bench.core.derived import Derived
from bench.core.roles import Role
from bench.data.kinds.in_memory import TensorInputs
from bench.data.pairs import PairData
from bench.planning import trials
from bench.planning.building import Unsupported, row_tree
from bench.planning.rows import ResolvedRow, Rows
from bench.planning.trees import RowTree
from bench.plugins.registry import Registry
from bench.workflows.evaluation.given import PAIR, Given


@dataclass(frozen=True)
class Request:
    """The rows that one call asks for. Without `names` they are the usual ones."""

    names: Sequence[str]
    objects: Objects
    settings: Settings

    def rows(self, registry: Registry, given: Given | None = None) -> Rows:
        """Making them checks every setting."""
        backbone: Mapping[str, Any] = {"backbone": given.architecture.name} if given else {}
        grid = Grid("evaluate", methods=self.names, settings=backbone, overrides=self.settings, objects=self.objects)
        return Rows(grid, registry, [given.architecture] if given else [])

    def trees(self, registry: Registry, given: Given, data: PairData) -> tuple[list[RowTree], dict[str, str]]:
        """With the reason for each of the usual rows that is left out. A row that was named raises instead."""
        rows, trees, left_out = self.rows(registry.with_plugins([given.plugin]), given), list[RowTree](), {}
        for name in rows.asked() if self.names else _usual(rows, given):
            try:
                trees += [_tree(name, values, rows, given, data) for values in rows.variants(name)]
            except Unsupported as error:
                if self.names:
                    raise
                left_out[name] = error.reason
        return trees, left_out


def training_sets(trees: Sequence[RowTree]) -> list[Role]:
    needs = {
        Role.TRAIN: any(tree.needs_train for tree in trees),
        Role.TRAIN_OOD: any("av" in tree.ood_sources for tree in trees),
    }
    return [role for role, is_needed in needs.items() if is_needed]


def _usual(rows: Rows, given: Given) -> list[str]:
    """The model itself, and each post-hoc method that needs no further pass over the samples."""

    def is_usual(row: ResolvedRow, *above: str) -> bool:
        method = row.method
        if not isinstance(method, Derived) or method.needs_pixels or method.needs_maps or row.ood != "none":
            return False
        parents = list(method.parents())
        joined = len(set(parents)) == len(parents) > 1 and not {row.name, *parents} & set(above)
        others = (rows.resolve(rows.choose(each), pair) for each in parents if each != Derived.of)
        return parents == [Derived.of] or (joined and all(is_usual(each, *above, row.name) for each in others))

    pair = given.pair
    return [
        Derived.of,
        *(name for name in rows.names if name not in rows.shipped and is_usual(rows.resolve(name, pair))),
    ]


def _tree(name: str, values: Settings, rows: Rows, given: Given, data: PairData) -> RowTree:
    for reason in _reasons_in_row(rows.resolve(name, given.pair, values), given):
        raise Unsupported(name, PAIR, reason)
    tree = row_tree(name, given.pair, rows, data, values=values, sweep=False)
    for each in tree.lineage():
        for reason in (*_reasons_in_row(each.row, given), *_missing_sets(each, given)):
            raise Unsupported(name, PAIR, reason)
    return tree


def _reasons_in_row(row: ResolvedRow, given: Given) -> Iterator[str]:
    if row.recipe.finetune or row.architecture.name != given.architecture.name:
        yield "bench.evaluate trains only a head on the model that it is given. To train a network, call bench.run."
    if row.ood == "gen":
        yield "bench.evaluate trains no GAN. Use the -syn row, or the -av row with train_ood."
    if row.ood == "syn" and not isinstance(given.kind, TensorInputs):
        yield "Outliers can only be made for one tensor of floats. Use the -av row, and give train_ood."
    if row.ood == "av" and Role.TRAIN_OOD not in given.sources:
        yield "It trains on OOD samples: give train_ood."


def _missing_sets(tree: RowTree, given: Given) -> Iterator[str]:
    def reads(name: str) -> bool:
        return tree.reads_data and trials.reads_set(tree, name)

    trains = bool(tree.origin and tree.origin.trains) or tree.row.ood == "syn"
    if Role.TRAIN not in given.sources and (trains or reads("train")):
        yield "It is fitted on the training set: give train."
    if Role.VAL not in given.sources and reads("val"):
        yield "It is fitted on the validation set: give val."
