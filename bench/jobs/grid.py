"""Grids: which rows to run on which pairs, read from TOML."""

import codecs
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, canonical, choose
from bench.core.parameters import Parameter, Rules

Settings = Mapping[str, object]
"""Values under the keys of `--set`, such as `epochs`, `gan.width` or `ae-dnn.lam`."""

_BUILT_IN = Path(__file__).parents[1] / "grids"
_SEEDS = Parameter(int, 1, Rules(1, 10_000))
_WORKERS = Parameter(int, 1, Rules(1, 4096))
_TEXT, _FLAG = Parameter(str, "", Rules()), Parameter(bool, False, Rules())


@dataclass(frozen=True)
class RowDefinition:
    method: str
    """A method, or another row to start from."""
    label: str = ""
    params: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    name: str
    description: str = ""
    methods: Sequence[str] = ()
    new_methods: bool = False
    """Also run each method that no built-in grid names, which is how a dropped-in file joins the table."""
    pairs: Sequence[str] = ("digits",)
    seeds: int = 3
    rows: Mapping[str, RowDefinition] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    per_pair: Mapping[str, Settings] = field(default_factory=dict)
    overrides: Settings = field(default_factory=dict)
    """From `--set` and `--epochs`; they win over all else."""
    out: Path | None = None
    data: Path | None = None
    plugins: Sequence[Path] = ()
    devices: str = "auto"
    workers: int | None = None
    tracking: str | None = None
    sections: Sequence[str] = ()

    def with_options(self, **options: Any) -> "Grid":
        """The grid under a command's options. Those that are None were not given."""
        given = {name: value for name, value in options.items() if value is not None}
        overrides = {"epochs": given.pop("epochs")} if "epochs" in given else {}
        overrides |= assignments(given.pop("set", ()))
        changes = {name: _OPTIONS[name](value, f"--{name}", Path()) for name, value in given.items()}
        changes["plugins"] = [*self.plugins, *changes.get("plugins", ())]
        return replace(self, **changes, overrides=overrides, new_methods=self.new_methods and "methods" not in given)


def built_in_grids() -> dict[str, Grid]:
    return {file.stem: _read(file) for file in sorted(_BUILT_IN.glob("*.toml")) if file.stem != "rows"}


def built_in_rows() -> Mapping[str, RowDefinition]:
    return _read(_BUILT_IN / "rows.toml").rows


def load_grid(name_or_file: str | Path) -> Grid:
    path = Path(name_or_file).expanduser()
    if path.suffix.lower() == ".toml" or len(path.parts) > 1:
        if not path.is_file():
            raise BenchError(f"there is no grid file {path}. Check the path, or see `bench list` for built-in grids.")
        return _read(path)
    grids = built_in_grids()
    return grids[choose("grid", str(name_or_file), grids, "See `bench list`, or give a file that ends in .toml.")]


def assignments(given: object) -> dict[str, object]:
    """Settings from a table, or from texts of the form KEY=VALUE."""
    if isinstance(given, Mapping):
        return _flatten(given)
    settings: dict[str, object] = {}
    for text in _several(given):
        key, equals, value = str(text).partition("=")
        if not (key.strip() and equals and value.strip()):
            raise BenchError(f"--set takes KEY=VALUE, such as gan.width=8, not {text!r}.")
        settings[key.strip()] = value.strip().strip("'\"")
    return settings


def _read(path: Path) -> Grid:
    try:
        return _parse(tomllib.loads(_decode(path.read_bytes())), path)
    except tomllib.TOMLDecodeError as error:
        raise BenchError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in methods = ["edl"]; a decimal needs '
            "a point, and a Windows path 'single quotes'."
        ) from None
    except BenchError as error:
        raise BenchError(f"{path}: {error}") from None


def _decode(raw: bytes) -> str:
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise BenchError(f"line {line} is not UTF-8. Save the file with the encoding UTF-8.") from None
    # No-break spaces come with text that is copied from a web page.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def _parse(table: Mapping[str, Any], path: Path) -> Grid:
    values: dict[str, Any] = {}
    settings: dict[str, object] = {}
    for written, value in table.items():
        key = canonical(written).replace("-", "_")
        if key in _OPTIONS:
            values[key] = _OPTIONS[key](value, key, path.parent)
        elif key == "rows":
            values[key] = {name: _row(name, row) for name, row in _table(value, "rows").items()}
        elif key == "per_pair":
            values[key] = {pair: _flatten(_table(each, pair)) for pair, each in _table(value, key).items()}
        else:
            settings |= assignments(value) if key == "set" else _flatten({written: value})
    if not table:
        raise BenchError('the grid is empty. Start with a line such as methods = ["ordinary", "edl"].')
    return Grid(path.stem, settings=settings, **values)


def _row(name: str, written: object) -> RowDefinition:
    hint = "A row has `method`, `params` and `label`; a parameter goes in `params = { NAME = VALUE }`."
    keys = ("method", "params", "label")
    row = {choose(f"key of [rows.{name}]", k, keys, hint): v for k, v in _table(written, f"rows.{name}").items()}
    if "method" not in row:
        raise BenchError(f'[rows.{name}] needs a `method`, such as method = "ensembles".')
    method, label = (_TEXT.read(row.get(key, ""), f"rows.{name}.{key}") for key in ("method", "label"))
    return RowDefinition(method, label, _flatten(_table(row.get("params", {}), f"rows.{name}.params")))


def _table(value: object, key: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise BenchError(f"{key} must be a table, such as [{key}] with keys below it, not {value!r}.")
    return value


def _flatten(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _names(value: object, key: str, _: Path) -> list[str]:
    text = ",".join(_TEXT.read(item, f"each of {key}") for item in _several(value))
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise BenchError(f"{key} is empty. Name at least one; see `bench list`.")
    return names


def _path(value: object, key: str, base: Path) -> Path:
    """A path in a grid file counts from that file's folder."""
    return base / Path(value if isinstance(value, Path) else _TEXT.read(value, key)).expanduser()


def _several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


_OPTIONS: dict[str, Any] = {
    "description": lambda value, key, _: _TEXT.read(value, key),
    "methods": _names,
    "new_methods": lambda value, key, _: _FLAG.read(value, key),
    "pairs": _names,
    "sections": _names,
    "seeds": lambda value, key, _: _SEEDS.read(value, f"{key} (the number of seeds)"),
    "out": _path,
    "data": _path,
    "plugins": lambda value, key, base: [_path(each, key, base) for each in _several(value)],
    "devices": lambda value, *_: ",".join(map(str, _several(value))),
    "workers": lambda value, key, _: _WORKERS.read(value, key),
    "tracking": lambda value, key, _: _TEXT.read(value, key),
}
GRID_KEYS = (*_OPTIONS, "rows", "per_pair", "set")
