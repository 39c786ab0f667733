"""Reads the vectors that a user gives an exported model. A row that cannot be read is unknown, and fails no other."""

import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import expand_user, printable
from bench.common.number_cells import decimal_mark
from bench.common.records import frame_of_dict, frame_of_records
from bench.common.tables import place, unreadable_rows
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
        cells["reason"] = _reasons(chunk, values[:, 0, 0], vectors)
        for row, line in enumerate(chunk.lines.tolist()):
            yield Sample(file and f"{file}:{line}", values[row], {role: each[row] for role, each in cells.items()})


def _chunks(given: Any, vectors: VectorKind, warn: Warn) -> Iterator[tuple[Path | None, Chunk]]:
    if isinstance(given, str | os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes vectors: give a table or an .npz file.")
        yield from ((path, chunk) for chunk in _file_chunks(path, vectors, warn))
    elif hasattr(given, "to_pandas"):
        yield from _chunks(given.to_pandas(), vectors, warn)
    elif hasattr(given, "columns"):
        yield None, _frame_chunk(given, vectors)
    elif isinstance(given, Mapping) or _is_named_row(given):
        lists = {column_name(each.name) for each in vectors.fields if each.type == "embedding"}
        yield None, _frame_chunk(_filled_up(frame_of_dict(dict(given), lists), vectors.inputs, warn), vectors)
    elif (
        isinstance(given, list | tuple)
        and (forms := set(map(type, given)) - {NoneType})
        and all(issubclass(each, Mapping) for each in forms)
    ):
        yield None, _frame_chunk(_filled_up(frame_of_records(given), vectors.inputs, warn), vectors)
    elif isinstance(given, list | tuple) and not any(each is None or isinstance(each, Real) for each in given):
        names = [each.name for each in vectors.fields]
        if given and names and all(isinstance(each, list | tuple) and len(each) == len(names) for each in given):
            given = [[dict(zip(names, each, strict=True)) for each in given]]
        yield from (found for each in given for found in _chunks(each, vectors, warn))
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
        if (is_broken := np.isin(chunk.lines, list(table.broken))).any():
            chunk.values[is_broken] = np.inf
            warn(unreadable_rows(path, chunk.lines[is_broken].tolist()))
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


def _filled_up(frame: "pd.DataFrame", fields: Sequence[Field], warn: Warn) -> "pd.DataFrame":
    """JSON often leaves out the key of a missing value."""
    given = set(map(column_name, frame.columns))
    lacking = [each.name for each in fields if column_name(each.name) not in given]
    if 0 < len(lacking) < len(fields):
        warn(f"No record has {some(lacking)}, so those values count as missing.")
    return frame if len(lacking) == len(fields) else frame.assign(**dict.fromkeys(lacking))


def _reasons(chunk: Chunk, standardised: np.ndarray, vectors: VectorKind) -> list[str]:
    """For each row, the first cell that makes it unknown whatever the network says."""
    beyond, reasons = ~vectors.within_bounds(standardised), [""] * len(standardised)
    fields = [each for each, span in spans(vectors.inputs) for _ in span] if beyond.any() else []
    for row in np.flatnonzero(beyond.any(1)).tolist():
        field, value = fields[at := beyond[row].argmax()], chunk.values[row, at]
        if np.isfinite(value):
            reasons[row] = f"{field.name} is {'a new category' if field.type == 'category' else 'out of range'}"
        else:
            reasons[row] = f"{field.name} is {'missing' if np.isnan(value) else 'unreadable'}"
    return reasons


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
