"""Dicts that a user hands to `predict`, as DataFrames."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from bench.common.errors import BenchError
from bench.common.words import column_name

if TYPE_CHECKING:
    import pandas as pd


def frame_of_dict(given: Mapping[Any, Any], lists: Collection[str] = ()) -> "pd.DataFrame":
    """One row, or the values of each column. A cell of the columns `lists` is itself a list of numbers."""
    import pandas as pd

    def is_column(name: object, value: Any) -> bool:
        has_items = isinstance(value, list | tuple | Mapping) or getattr(value, "ndim", 0) > 0
        is_cell = has_items and column_name(name) in lists and not isinstance(value, Mapping)
        return has_items and not (is_cell and isinstance(next(iter(value), None), Real))

    if not all(is_column(*each) for each in given.items()):
        return frame_of_records([given])
    if len(set(map(len, given.values()))) > 1:
        raise BenchError("the columns of this dict have different lengths. Give each a value for every row.")
    columns = {name: each if isinstance(each, Mapping) else list(each) for name, each in given.items()}
    return pd.DataFrame({name: pd.Series(each, dtype=object) for name, each in columns.items()})


def frame_of_records(records: Sequence[Mapping[Any, Any] | None]) -> "pd.DataFrame":
    """A key that a record lacks is a missing cell. Spellings of a key are one column, unless a record has both."""
    import pandas as pd

    usual: dict[str, Any] = {}
    spelt = {key: usual.setdefault(column_name(key), key) for key in dict.fromkeys(k for r in records for k in r or ())}
    rows = [
        {k if spelt[k] in each else spelt[k]: value for k, value in each.items()} if each else {} for each in records
    ]
    return pd.DataFrame(rows, dtype=object)
