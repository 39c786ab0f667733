"""Reads the vectors that a user gives an exported model. A row that cannot be read is unknown, and fails no other."""

import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import expand_user, printable
from bench.common.number_cells import decimal_mark
from bench.common.tables import place, too_many_cells
from bench.common.words import column_name, counted, some
from bench.data.kinds import Sample, Warn
from bench.data.kinds.vectors import VectorKind
from bench.data.kinds.vectors.arrays import array_chunks, is_array_file, without_identifiers
from bench.data.kinds.vectors.fields import UNSEEN, Field, spans, values_of
from bench.data.kinds.vectors.files import Chunk, as_written, chunk_of, problems_in, table_chunks
from bench.data.kinds.vectors.logits import check_kind
from bench.data.own.totals import totals_remarks

if TYPE_CHECKING:
    import pandas as pd


def samples_in(given: Any, vectors: VectorKind, warn: Warn) -> Iterator[Sample]:
    for path, chunk in _chunks(given, vectors, warn):
        for problem in problems_in(path, [chunk]):
            warn(f"{problem} Such a row is unknown.")
        for each, at in ((each, span.start) for each, span in spans(vectors.fields) if each.type == "category"):
            if vectors.low[at] > UNSEEN and len(lines := chunk.lines[chunk.values[:, at] == UNSEEN]):
                first = place(path, lines[0]) if path else f"row {lines[0]}"
                warn(
                    f"The column {each.name!r} has a new category in {counted(len(lines), 'row')}, first in {first}. "
                    "Such a row is unknown."
                )
        check_kind(chunk.values, vectors)
        # A value that is too large becomes infinite, and so out of range.
        with np.errstate(over="ignore"):
            values = vectors.standardise(np.ascontiguousarray(chunk.values, "<f4"))[:, None, None]
        cells, file = {role: each.tolist() for role, each in chunk.cells.items()}, printable(path) if path else None
        for row, line in enumerate(chunk.lines.tolist()):
            yield Sample(file and f"{file}:{line}", values[row], {role: each[row] for role, each in cells.items()})


def _chunks(given: Any, vectors: VectorKind, warn: Warn) -> Iterator[tuple[Path | None, Chunk]]:
    if isinstance(given, str | os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes vectors: give a table or an .npz file.")
        yield from ((path, chunk) for chunk in _file_chunks(path, vectors, warn))
    elif hasattr(given, "columns"):
        yield None, _frame_chunk(given, vectors)
    elif isinstance(given, Mapping) or _is_named_row(given):
        yield None, _frame_chunk(_from_dict(dict(given), vectors.inputs, warn), vectors)
    elif isinstance(given, list | tuple) and given and all(isinstance(each, Mapping) for each in given):
        yield None, _frame_chunk(_from_records(given, vectors.inputs, warn), vectors)
    elif isinstance(given, list | tuple) and not any(each is None or isinstance(each, Real) for each in given):
        are_rows = all(isinstance(each, list | tuple) and len(each) == len(vectors.inputs) for each in given)
        names = [each.name for each in vectors.inputs]
        parts = (
            [[dict(zip(names, each, strict=True)) for each in given]]
            if given and are_rows and vectors.fields
            else given
        )
        yield from (found for each in parts for found in _chunks(each, vectors, warn))
    else:
        yield None, _array_chunk(given, vectors)


def _file_chunks(path: Path, vectors: VectorKind, warn: Warn) -> Iterator[Chunk]:
    if is_array_file(path):
        yield from array_chunks(path, vectors.inputs, vectors.identifiers, labelled=False)[1]
        return
    table = vectors.roles.further_table(path, [each.name for each in vectors.inputs], labelled=False, lenient=True)
    for chunk in table_chunks(table, vectors.inputs, vectors.roles, labelled=False):
        for remark in totals_remarks(path, chunk.totals):
            warn(remark)
        if (is_long := np.isin(chunk.lines, list(table.too_long))).any():
            chunk.values[is_long] = np.inf
            warn(too_many_cells(path, chunk.lines[is_long].tolist()))
        yield chunk


def _frame_chunk(frame: "pd.DataFrame", vectors: VectorKind) -> Chunk:
    cells, fields = vectors.roles.cells_in_memory(frame), vectors.inputs
    frame = frame.rename(columns=str).reset_index(drop=True)
    frame = frame[as_written(frame.columns, fields)]
    numbers = frame.iloc[:, [at for at, each in enumerate(fields) if each.type == "number"]]
    return chunk_of(frame, *values_of(frame, fields, decimal_mark([numbers], ",", "row")), fields, cells)


def _is_named_row(given: Any) -> bool:
    """A pandas Series whose index has names."""
    return hasattr(given, "to_dict") and getattr(given, "ndim", 0) == 1 and all(isinstance(k, str) for k in given.index)


def _from_dict(given: dict[Any, Any], fields: Sequence[Field], warn: Warn) -> "pd.DataFrame":
    """One row, or a list for each column."""
    import pandas as pd

    lists = {column_name(each.name) for each in fields if each.type == "embedding"}

    def is_column(name: object, value: Any) -> bool:
        has_items = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        return has_items and (column_name(name) not in lists or not isinstance(next(iter(value), None), Real))

    if not all(is_column(*each) for each in given.items()):
        return _from_records([given], fields, warn)
    if len(set(map(len, given.values()))) > 1:
        raise BenchError("the columns of this dict have different lengths. Give each a value for every row.")
    return pd.DataFrame({name: pd.Series(list(each), dtype=object) for name, each in given.items()})


def _from_records(records: Sequence[Mapping[Any, Any]], fields: Sequence[Field], warn: Warn) -> "pd.DataFrame":
    """A key that a record lacks is a missing cell."""
    import pandas as pd

    frame = pd.DataFrame(list(map(dict, records)), dtype=object)
    given = set(map(column_name, frame.columns))
    lacking = [each.name for each in fields if column_name(each.name) not in given]
    if 0 < len(lacking) < len(fields):
        warn(f"No record has {some(lacking)}, so those values count as missing.")
    return frame if len(lacking) == len(fields) else frame.assign(**dict.fromkeys(lacking))


def _array_chunk(given: Any, vectors: VectorKind) -> Chunk:
    width, names = len(vectors.columns), [each.name for each in vectors.inputs]
    values = np.atleast_2d(np.array(given, object) if vectors.fields and isinstance(given, list | tuple) else given)
    values = without_identifiers(values, width, vectors.identifiers)
    if values.dtype.kind in "biuf" and values.shape[1:] == (width,) and vectors.takes_arrays:
        return Chunk(values, np.arange(len(values)), {})
    if values.shape[1:] != (len(names),) or not (vectors.fields or values.dtype.kind == "O"):
        raise BenchError(
            f"this model takes vectors of {width if vectors.takes_arrays else len(names)} values, not "
            f"{values.dtype} of shape {values.shape}. Give a file, a DataFrame, a dict, or an array of such rows."
        )
    import pandas as pd

    return _frame_chunk(pd.DataFrame(values, columns=names, dtype=object), vectors)
