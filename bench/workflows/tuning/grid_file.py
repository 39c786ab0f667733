"""Writes a grid as a file that gives the same rows without the options that it was asked with."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import tomli_w

from bench.common.errors import BenchError
from bench.common.files import atomic_file, read_text
from bench.config.grid import Grid
from bench.config.options import OPTIONS
from bench.core.pair import Pair
from bench.planning.rows import ResolvedRow, Rows

_HEADING = "# Written by `bench tune`, which replaces it. Give it to `bench run --grid`."


def check_replaceable(path: Path) -> None:
    if path.is_file() and _HEADING not in read_text(path):
        raise BenchError(f"{path} was not written by `bench tune`, so it is left alone. Rename it, or change --out.")


def without_overrides(rows: Rows, pairs: Sequence[type[Pair]]) -> Grid:
    """`--set` would win over a tuned value too, so it becomes part of the grid.

    There it has a lower rank. Where that changes a row, the value is pinned for that row and pair.
    """
    asked = rows.grid
    per_pair = {rows.pair_name(name): dict(settings) for name, settings in asked.per_pair.items()}
    grid = replace(asked, settings={**asked.settings, **asked.overrides}, overrides={}, per_pair=per_pair)
    folded = Rows(grid, rows.registry)
    for pair in pairs if asked.overrides else ():
        for name in sorted(rows.names, key=lambda name: len(rows.ancestry(name))):
            wanted, got = (_settings(each.resolve(name, pair)) for each in (rows, folded))
            if pins := {f"{name}.{key}": value for key, value in wanted.items() if got[key] != value}:
                per_pair.setdefault(pair.name, {}).update(pins)
                folded = Rows(grid, rows.registry)
    return grid


def write_grid(grid: Grid, path: Path) -> Path | None:
    """Returns where the file's earlier content is kept, if it differed: it has another search, or the user's edits.

    The run folder is the file's own. How and where to run is left to the command, so no password is written.
    """
    values = {**vars(grid), **grid.own_paths}
    table = {name: values.get(name) for name, each in OPTIONS.items() if not each.local}
    table |= {"out": ".", "pairs": () if grid.own() else grid.pairs}
    table |= {"set": grid.settings, "per_pair": grid.per_pair}
    table["rows"] = {name: {key: v for key, v in asdict(row).items() if v} for name, row in grid.rows.items()}
    text = f"{_HEADING}\n" + tomli_w.dumps(_for_toml({key: each for key, each in table.items() if each}, path.parent))
    kept = None
    if path.is_file() and read_text(path).splitlines() != text.splitlines():
        numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
        kept = path.rename(next(each for each in numbered if not each.exists()))
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return kept


def _settings(row: ResolvedRow) -> dict[str, Any]:
    recipe = asdict(row.recipe) | {f"gan.{name}": value for name, value in asdict(row.gan).items()}
    return (recipe if hasattr(row.found.plugin, "loss") else {}) | dict(row.params)


def _for_toml(value: Any, home: Path) -> Any:
    """TOML has no None and no paths."""
    if isinstance(value, dict):
        return {key: _for_toml(each, home) for key, each in value.items()}
    if isinstance(value, list):
        return [_for_toml(each, home) for each in value]
    if not isinstance(value, Path):
        return "none" if value is None else value
    # A project that is moved as a whole keeps working, and so does a folder elsewhere.
    near = all(each.resolve().is_relative_to(Path.cwd()) for each in (value, home))
    return Path(os.path.relpath(value.resolve(), home) if near else value.resolve()).as_posix()
