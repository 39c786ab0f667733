"""`results.csv`, the long table."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")


def write_results_csv(frame: "pd.DataFrame", path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, as does text that starts with one."""
    guarded = frame.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_START) else cell)
    guarded.to_csv(path, index=False, lineterminator="\n")
