"""A row together with the rows that it is derived from. Building one needs no data, so it is checked first."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.core.derived import Derived
from bench.core.errors import BenchError, listed
from bench.core.loading import describe_failure
from bench.core.pair import Pair
from bench.core.parameters import parameters_of
from bench.jobs.rows import ResolvedRow, Rows
from bench.training.ood import SOURCE_NAMES


@dataclass(frozen=True)
class RowTree:
    row: ResolvedRow
    ood: str
    parents: Sequence["RowTree"]
    sweep: Sequence["RowTree"] = ()
    """The same row at cheaper settings."""

    @property
    def reads_data(self) -> bool:
        return getattr(self.row.found.plugin, "derive", None) is not Derived.derive

    def lineage(self) -> Iterator["RowTree"]:
        yield self
        for parent in self.parents:
            yield from parent.lineage()

    def params(self) -> dict[str, Any]:
        inherited = {f"{each.row.name}.{k}": v for each in self.parents for k, v in each.params().items()}
        # A grid can define a parent's name anew, so its method is part of what this row is.
        methods = {each.row.name: each.row.found.plugin.name for each in self.parents}
        return {**self.row.params, **inherited, **{f"{row}.method": m for row, m in methods.items() if m != row}}

    def recipe(self) -> dict[str, Any]:
        """A derived row has its first parent's, and what differs in the others under their names."""
        if not self.parents:
            gan = {f"gan.{name}": value for name, value in asdict(self.row.gan).items()}
            return asdict(self.row.recipe) | (gan if self.ood == "gen" else {})
        first = self.parents[0].recipe()
        others = ((each.row.name, key, value) for each in self.parents for key, value in each.recipe().items())
        return first | {f"{name}.{key}": value for name, key, value in others if first.get(key) != value}


def grow(name: str, pair: type[Pair], rows: Rows, *, sweep: bool = True) -> RowTree:
    row = rows.resolve(name, pair)
    cheaper = [
        replace(row, label=f"{key}={value}", params={**row.params, key: parameter.read(value, key)})
        for key, parameter in parameters_of(row.found.plugin).items()
        for value in parameter.rules.sweep
        if sweep and value < row.params[key]
    ]
    return replace(_grow(row, pair, rows, ()), sweep=[_grow(each, pair, rows, ()) for each in cheaper])


def _grow(row: ResolvedRow, pair: type[Pair], rows: Rows, above: tuple[str, ...]) -> RowTree:
    if (name := row.name) in above:
        raise BenchError(f"the row {name!r} is derived from itself ({' → '.join([*above, name])}). Change its `of`.")
    try:
        method = row.method
        named = method.parents() if isinstance(method, Derived) else ()
    except Exception as error:
        raise BenchError(f"the row {name!r} cannot be made. {describe_failure(error, row.found.file)}") from None
    if isinstance(method, Derived):
        if isinstance(named, str) or not named:
            raise BenchError(f"`parents` of {name!r} must return a list of rows, such as ['ordinary'].")
        resolved = {each: rows.resolve(rows.choose(each), pair) for each in dict.fromkeys(named)}
        grown = {each: _grow(parent, pair, rows, (*above, name)) for each, parent in resolved.items()}
        return RowTree(row, "none", [grown[each] for each in named])
    ood = getattr(method, "ood", "none")
    if ood not in SOURCE_NAMES:
        raise BenchError(f"`ood` of {name!r} must be {listed(map(repr, SOURCE_NAMES), 'or')}, not {ood!r}.")
    if ood == "av" and pair.train_ood is None:
        raise BenchError(
            f"the row {name!r} trains on available OOD images, and the pair {pair.name!r} has none. "
            "Give the pair a `train_ood`, or leave the row out with --methods."
        )
    return RowTree(row, ood, ())
