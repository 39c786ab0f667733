"""Which methods come with bench. A file that a user has added to the checkout's `methods/` is in no built-in grid."""

import tomllib
from functools import cache
from pathlib import Path


@cache
def published_methods() -> frozenset[str]:
    """The grids are read as plain files, since `results` asks, and lies below `config` in the layout."""
    grids = [tomllib.loads(file.read_text("utf-8")) for file in Path(__file__).parents[1].glob("grids/*.toml")]
    through_rows = (row["method"] for grid in grids for row in grid.get("rows", {}).values() if "method" in row)
    return frozenset([*through_rows, *(name for grid in grids for name in grid.get("methods", ()))])
