"""What the name of a row means: a method, a row that is defined, or a detector on another row."""

from bench.common.errors import BenchError, choose
from bench.common.words import canonical
from bench.config.grid import Grid, RowDefinition, built_in_grids, built_in_rows
from bench.core.derived import Derived
from bench.core.plugin import Parameterised
from bench.plugins.registry import LoadedPlugin, Registry, check_name

_LONGEST_CHAIN = 20


class RowNames:
    def __init__(self, grid: Grid, registry: Registry) -> None:
        self.grid, self.registry = grid, registry
        shipped = {name: row for name, row in built_in_rows().items() if row.method in registry.methods}
        grids = built_in_grids()
        own = [name for name, found in registry.methods.items() if not found.shipped]
        # A grid's row may take the name of a later shipped method, or each new one could break a user's grid.
        reserved = (*grids["field"].methods, *(row.method for row in shipped.values()), *own, "gan")
        taken = set(map(canonical, reserved))
        for name in grid.rows:
            check_name(name, "row")
            if canonical(name) in taken:
                raise BenchError(f"[rows.{name}] takes a name that is in use. Choose another, such as {name}-2.")
            taken.add(canonical(name))
        self.shipped, self.definitions = shipped, {**shipped, **grid.rows}
        self._in_grids = {name for each in grids.values() for name in each.methods} - {*own, *grid.rows}
        # A method that no grid names, such as `ae-dnn`, is offered through its rows alone.
        hidden = {row.method for row in shipped.values()} - self._in_grids
        classes = grid.objects.classes
        offered = [name for name in registry.methods if name not in hidden or registry.methods[name].plugin in classes]
        self.names = list(dict.fromkeys([*offered, *self.definitions]))
        self._scopes = [*registry.methods, *self.definitions]
        self._parents: dict[str, str] = {}
        """That of each row `detector@parent` that has been named."""

    def choose(self, name: str) -> str:
        if composed := self._composed(name):
            return composed
        if not self._is_named(name) and canonical(name) in map(canonical, self.registry.augmentations):
            raise BenchError(f"{name} is an augmentation, and no method. Give it as --set augment={name}.")
        # A broken file is the likelier cause of an unknown name than a typo.
        if self.registry.broken and canonical(name) not in map(canonical, self.names):
            raise BenchError(f"no method named {name!r}. {self.registry.hint()}")
        return choose("method", name, self.names)

    def _scope(self, name: str, hint: str) -> str:
        """A row, or a method that is offered through its rows alone."""
        return self._composed(name) or choose("method", name, self._scopes, hint)

    def _is_named(self, name: str) -> bool:
        return canonical(name) in map(canonical, self._scopes)

    def _composed(self, name: str) -> str | None:
        """Defines the row `detector@parent`, and returns its proper spelling."""
        if name in self._parents:
            return name
        if "@" not in name or self._is_named(name):
            return None
        detector, parent = map(self.choose, name.split("@", 1))
        if not issubclass(self.method_of(detector).plugin, Derived):
            raise BenchError(
                f"{detector} trains its own network, so it cannot run on that of {parent}. Before an @ stands a "
                f"post-hoc method, as in knn@{detector}."
            )
        self._parents[name := f"{detector}@{parent}"] = parent
        self.definitions[name] = RowDefinition(detector, f"{self._label(detector)} on {self._label(parent)}")
        return name

    def _crossed(self, name: str) -> list[str]:
        """`a+b@c+d` stands for each of the two detectors on each of the two parents."""
        if "@" not in name or self._is_named(name):
            return [name]
        detectors, parents = ([side] if self._is_named(side) else side.split("+") for side in name.split("@", 1))
        return [f"{detector}@{parent}" for parent in parents for detector in detectors]

    def _label(self, row: str) -> str:
        return (self.definitions[row].label if row in self.definitions else self.method_of(row).plugin.label) or row

    def asked(self) -> list[str]:
        """The grid's rows. Without `methods` they are the paper's, and those that the grid defines."""
        names = list(self.grid.methods or [*built_in_grids()["full"].methods, *self.grid.rows])
        if self.grid.new_methods:
            names += [name for name in self.names if name not in self._in_grids]
        return list(dict.fromkeys(self.choose(each) for name in names for each in self._crossed(name)))

    def is_optional(self, row: str) -> bool:
        """Whether it is left out where it cannot run. A row that the command has named on its own is an error."""
        named = (self.choose(name) for name in self.grid.methods if len(self._crossed(name)) == 1)
        return not self.grid.methods_given or row not in named

    def method_of(self, row: str) -> LoadedPlugin[Parameterised]:
        return self.registry.methods[self.ancestry(row)[0]]

    def ancestry(self, name: str) -> list[str]:
        """From the method to the row itself."""
        chain = [self._composed(name) or name]
        while chain[0] in self.definitions:
            base = self._scope(self.definitions[chain[0]].method, self.registry.hint())
            if base in chain:
                raise BenchError(f"the row {name!r} is defined by itself. Give [rows.{base}] a real `method`.")
            if len(chain) > _LONGEST_CHAIN:
                raise BenchError(f"the row {name!r} starts from more than {_LONGEST_CHAIN} others. Shorten that chain.")
            chain.insert(0, base)
        return chain
