"""What is searched for one row, and the grid rows that a point in that space makes."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from bench.config.grid import RowDefinition
from bench.core.derived import Derived
from bench.core.parameters import SearchRange, parameters_of
from bench.planning.rows import RECIPE_KEYS
from bench.planning.trees import RowTree

Values = Mapping[str, float | None]


@dataclass(frozen=True)
class Dimension:
    depth: int
    """0 for the row itself, 1 for its parent, and so on."""
    key: str
    default: float | None
    search: SearchRange
    whole: bool
    on_grid: bool

    def describe(self) -> str:
        """These words are part of a search's key."""
        if self.on_grid:
            return ", ".join(f"{each:g}" for each in self.search.grid)
        return f"{self.search.low:g} to {self.search.high:g}" + (", log" if self.search.log else "")


class Space:
    """A derived row is searched together with its parent network, so every method has the same freedom."""

    def __init__(self, tree: RowTree, scores_count: bool, fixed_network: bool = False, on_grid: bool = False) -> None:
        """Unless `scores_count`, a derived row's own parameters are left alone: they would be chosen by chance."""
        self.chain = [link for link in _chain(tree) if link.parents or not (fixed_network or link.is_given or on_grid)]
        self.dimensions: dict[str, Dimension] = {}
        # The recipe comes first: all methods then draw the same random rates, and derived rows share those networks.
        for depth, link in reversed(list(enumerate(self.chain))):
            row, prefix = link.row, f"{link.row.name}." if depth else ""
            own = parameters_of(row.found.plugin) if scores_count or not link.parents else {}
            for key, parameter in {**({} if link.parents else RECIPE_KEYS), **own}.items():
                if (search := parameter.rules.search) and (search.grid or not on_grid):
                    name, default = (prefix + key, row.params[key]) if key in own else (key, getattr(row.recipe, key))
                    whole = parameter.kind in (int, int | None)
                    self.dimensions[name] = Dimension(depth, key, default, search, whole, on_grid)

    @property
    def defaults(self) -> dict[str, float | None]:
        return {name: each.default for name, each in self.dimensions.items()}

    def grid(self) -> list[Values]:
        """The default, and then every other point, with the first parameter varying fastest."""
        axes = {name: each.search.grid for name, each in reversed(self.dimensions.items())}
        points = (self.defaults | dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
        return [self.defaults, *(point for point in points if point != self.defaults)]

    def rows(self, name: str, values: Values) -> dict[str, RowDefinition]:
        """The row `name` at these values, and its ancestors."""
        names = [name + "-base" * depth for depth in range(len(self.chain))]
        rows = {}
        for depth, link in enumerate(self.chain):
            params: dict[str, object] = {d.key: values[key] for key, d in self.dimensions.items() if d.depth == depth}
            if depth + 1 < len(names):
                params["of"] = names[depth + 1]
            rows[names[depth]] = RowDefinition(link.row.name, params=params)
        return rows


def _chain(tree: RowTree) -> Iterator[RowTree]:
    """Down from the row, for as long as `of` alone names the parents."""
    yield tree
    method = tree.row.method
    if isinstance(method, Derived) and set(replace(method, of="?").parents()) == {"?"}:
        yield from _chain(tree.parents[0])
