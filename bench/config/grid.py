"""Grids: which rows to run on which pairs, read from TOML."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from bench.common import limits
from bench.common.errors import BenchError, choose, type_of
from bench.common.files import expand_user, read_text
from bench.common.words import canonical, listed, names_in
from bench.config import readers
from bench.config.keywords import Objects, without_objects
from bench.config.options import INPUT_OPTIONS, OPTIONS, SETTING_OPTIONS, Options, flag
from bench.config.readers import TEXT, assignments, flatten
from bench.core.roles import Selection
from bench.data.info import DataInfo
from bench.data.kinds import InputKind, all_kinds
from bench.data.kinds.images import ImageKind
from bench.data.own.listing import OwnData
from bench.data.own.roles import ColumnRoles

Settings = Mapping[str, object]
"""Values under the keys of `--set`, such as `epochs`, `gan.width` or `ae-dnn.lam`."""

_BUILT_IN = Path(__file__).parents[1] / "grids"
_READERS = {name: each.read for name, each in OPTIONS.items()} | {
    "description": readers.text,
    "new_methods": readers.switch,
}
GRID_KEYS = (*_READERS, "rows", "per_pair", "set")


@dataclass(frozen=True)
class RowDefinition:
    method: str
    """A method, or another row to start from."""
    label: str = ""
    params: Settings = field(default_factory=dict)
    tuning: str = ""
    """How its values were found."""


@dataclass(frozen=True)
class Grid(Options):
    name: str
    description: str = ""
    own_paths: Mapping[str, Path] = field(default_factory=dict)
    """The user's own data, under the option that gave it."""
    new_methods: bool = False
    """Also run each method that no built-in grid names, which is how a dropped-in file joins the table."""
    rows: Mapping[str, RowDefinition] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    per_pair: Mapping[str, Settings] = field(default_factory=dict)
    overrides: Settings = field(default_factory=dict)
    """From `--set` and its shortcuts; they win over all else."""
    methods_given: bool = False
    """Whether the command named the rows."""
    sections_given: bool = False
    selections_given: bool = False
    """Whether the command, or the user's own file, named the selections."""
    is_own_file: bool = False
    objects: Objects = field(default_factory=Objects)
    """The plugins that were given as classes or instances."""

    def selections_on(self, data: Iterable[DataInfo]) -> list[Selection]:
        """A shipped grid leads with a selection that has seen OOD samples only on the paper's own pairs."""
        if self.selections_given or all(each.of_paper for each in data):
            return list(self.selections)
        return sorted(self.selections, key=lambda each: each.sees_ood)

    @property
    def kind(self) -> type[InputKind]:
        return next((each for each in all_kinds().values() if each.option in self.own_paths), ImageKind)

    def own(self) -> OwnData | None:
        if len(self.own_paths) > 1:
            raise BenchError(f"{listed(map(flag, self.own_paths))} cannot go together. Give one of them.")
        kind, any_kind = self.kind, listed(map(flag, INPUT_OPTIONS), "or")
        for name in ("labels", "test", "image_size", "weights", "corruptions"):
            if getattr(self, name) and name not in kind.other_options and (self.own_paths or name != "test"):
                raise BenchError(f"{flag(kind.option)} gives {kind.name}, so it cannot go with {flag(name)}.")
        named = {each.name: value for each in fields(ColumnRoles) if (value := getattr(self, each.name))}
        if named and "labels" in kind.other_options and not self.labels:
            raise BenchError(f"{flag(min(named))} goes with a table. Give it with --labels, --features or --texts.")
        for path in self.own_paths.values():
            others = self.ood, self.hold_out, self.val_ood, self.train_ood, self.shifted, self.labels
            return OwnData(path, *others, kind.noun, self.test, ColumnRoles(**named))
        for name in ("labels", "test", "ood", "hold_out", "val_ood", "train_ood", "shifted"):
            if getattr(self, name):
                raise BenchError(f"{flag(name)} goes with your own data. Give it with {any_kind}.")
        return None

    def swept(self) -> list["Grid"]:
        """The grid at each value of `sweep`."""
        key, _, values = (self.sweep or "").partition("=")
        return [replace(self, overrides={**self.overrides, key: value}) for value in names_in([values])] or [self]

    def run_folder(self) -> Path:
        name = own.name if (own := self.own()) else self.name
        return self.out or Path("runs", name + (f"-shard-{self.shard[0]}" if self.shard else ""))

    def with_options(self, **options: Any) -> "Grid":
        """The grid under a command's options. Those that are None were not given."""
        given = {name: value for name, value in options.items() if value is not None}
        if "pairs" in given and (own := [*INPUT_OPTIONS.keys() & given, *self.own_paths]):
            raise BenchError(f"--{own[0]} takes the place of --pairs. Give one of them; two runs can share an --out.")
        overrides: dict[str, object] = {}
        for name in (name for name in SETTING_OPTIONS if name in given):
            overrides |= SETTING_OPTIONS[name].read(given.pop(name), name, Path())
        changes = {name: OPTIONS[name].read(value, flag(name), Path()) for name, value in given.items()}
        changes["own_paths"] = {**self.own_paths, **_own_paths(changes)}
        changes["plugins"] = [*self.plugins, *changes.get("plugins", ())]
        changes |= {"new_methods": False, "methods_given": True} if "methods" in given else {}
        changes["sections_given"] = "sections" in given
        changes["selections_given"] = self.selections_given or "selections" in given
        return replace(self, **_seeds_of_weights(changes, self.weights), overrides=overrides)


def asked_grid(grid: str | Path | None, **options: Any) -> Grid:
    """The grid that a command names, or else the usual one, under that command's options."""
    if not isinstance(grid, str | Path | None):
        raise BenchError(
            f"the grid is a name or a file, not {type_of(grid)}. For a model in memory, call bench.evaluate."
        )
    options, objects = without_objects(options)
    usual = next((kind.grid for kind in all_kinds().values() if options.get(kind.option) is not None), "demo")
    return replace(load_grid(grid or usual).with_options(**options), objects=objects)


def built_in_grids() -> dict[str, Grid]:
    return {file.stem: _built_in(file) for file in sorted(_BUILT_IN.glob("*.toml")) if file.stem != "rows"}


def built_in_rows() -> Mapping[str, RowDefinition]:
    return _built_in(_BUILT_IN / "rows.toml").rows


def _built_in(path: Path) -> Grid:
    return _parse(tomllib.loads(path.read_text("utf-8")), path)


def load_grid(name_or_file: str | Path) -> Grid:
    path = expand_user(name_or_file)
    if path.suffix.lower() == ".toml" or len(path.parts) > 1:
        if not path.is_file():
            raise BenchError(f"there is no grid file {path}. Check the path, or see `bench list` for built-in grids.")
        return _read(path)
    grids = built_in_grids()
    return grids[choose("grid", str(name_or_file), grids, "See `bench list`, or give a file that ends in .toml.")]


def _read(path: Path) -> Grid:
    if path.stat().st_size > limits.GRID_BYTES:
        raise BenchError(f"{path} is over the limit of {limits.GRID_BYTES >> 10} KiB for a grid. Is it the right file?")
    try:
        return replace(_parse(tomllib.loads(_toml_text(path)), path), selections_given=True, is_own_file=True)
    except RecursionError:
        raise BenchError(f"{path} nests its brackets too deeply to be a grid. Is it the right file?") from None
    except tomllib.TOMLDecodeError as error:
        raise BenchError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in methods = ["edl"]; a decimal needs '
            "a point, and a Windows path 'single quotes'."
        ) from None
    except (BenchError, ValueError) as error:
        raise BenchError(f"{path}: {error}") from None


def _toml_text(path: Path) -> str:
    text = read_text(path)
    # tomllib's time and memory grow with the square of a dotted key's length.
    if re.search(r"(?m)^(?:[^.\n]*+\.){1000}", text):
        raise BenchError("a line has more than 1,000 dots. Is it the right file? If so, break the line.")
    # No-break spaces come with text that is copied from a web page.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def _parse(table: Mapping[str, Any], path: Path) -> Grid:
    values: dict[str, Any] = {}
    settings: dict[str, object] = {}
    for written, value in table.items():
        key = canonical(written).replace("-", "_")
        if key in _READERS:
            values[key] = _READERS[key](value, key, path.parent)
        elif key == "rows":
            values[key] = {name: _row(name, row) for name, row in _table(value, "rows").items()}
        elif key == "per_pair":
            values[key] = {pair: flatten(_table(each, pair)) for pair, each in _table(value, key).items()}
        else:
            settings |= assignments(value) if key == "set" else flatten({written: value})
    if not table:
        raise BenchError('the grid is empty. Start with a line such as methods = ["ordinary", "edl"].')
    return Grid(path.stem, own_paths=_own_paths(values), settings=settings, **_seeds_of_weights(values))


def _own_paths(values: dict[str, Any]) -> dict[str, Path]:
    """Takes them out of `values`."""
    return {option: values.pop(option) for option in INPUT_OPTIONS if option in values}


def _seeds_of_weights(values: dict[str, Any], earlier: Sequence[Path] = ()) -> dict[str, Any]:
    if not (count := len(values.get("weights", earlier))):
        return values
    if values.get("seeds", count) != count:
        raise BenchError(
            f"each file of --weights is one seed, and there {'is' if count == 1 else 'are'} {count}. Leave out --seeds."
        )
    return values | {"seeds": count}


def _row(name: str, written: object) -> RowDefinition:
    hint = "A row has `method`, `params`, `label` and `tuning`; a parameter goes in `params = { NAME = VALUE }`."
    keys = ("method", "params", "label", "tuning")
    row = {choose(f"key of [rows.{name}]", k, keys, hint): v for k, v in _table(written, f"rows.{name}").items()}
    if "method" not in row:
        raise BenchError(f'[rows.{name}] needs a `method`, such as method = "ensembles".')
    texts = {key: TEXT.read(value, f"rows.{name}.{key}") for key, value in row.items() if key != "params"}
    return RowDefinition(**texts, params=flatten(_table(row.get("params", {}), f"rows.{name}.params")))


def _table(value: object, key: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise BenchError(f"{key} must be a table, such as [{key}] with keys below it, not {value!r}.")
    return value
