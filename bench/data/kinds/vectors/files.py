"""Reads a table of features a part at a time, once its fields are known. A run and `predict` both do so."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.number_cells import decimal_mark
from bench.common.tables import Table, as_text, place, row_word
from bench.common.words import column_name, counted, one_line, plural, some
from bench.data.kinds.vectors.fields import Field, fault_in, spans, values_of
from bench.data.own.roles import ColumnRoles
from bench.data.own.table_reader import check_rows
from bench.data.own.totals import Totals, is_totals_word
from bench.data.previews import Preview, of_cells

if TYPE_CHECKING:
    import pandas as pd

VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Chunk:
    values: np.ndarray
    """N×D, in float64. A missing value is NaN, and one that cannot be read is infinite."""
    lines: np.ndarray
    """Each row's line in the file, or its number from 1."""
    cells: Mapping[str, np.ndarray]
    """Those of `label`, `split`, `group` and `id` that the file has."""
    faults: Mapping[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    """By column: what is wrong with its first cell that cannot be read, and the lines of all such cells."""
    totals: Sequence[int] = ()
    """The lines that are left out."""


def check_size(path: Path, rows: int, width: int) -> None:
    check_rows(path, rows)
    for noun, count, limit in (("features", width, limits.FEATURES), ("values", rows * width, limits.FEATURE_VALUES)):
        if count > limit:
            raise BenchError(f"{path} has {count:,} {noun}; the limit is {limit:,}. Give a part of them.")


def table_chunks(table: Table, fields: Sequence[Field], roles: ColumnRoles, *, labelled: bool) -> Iterator[Chunk]:
    """The table has the `fields` in any order. In a `labelled` one, a row without its label has no faults."""
    import pandas as pd

    written = as_written(table.header, fields)
    is_number = np.array([each.type == "number" for each in fields])
    numbers, texts = np.array(written, object)[is_number].tolist(), np.array(written, object)[~is_number].tolist()
    marked = (each[numbers] for each in table.frames(texts, decimal_point=False)) if numbers else ()
    mark = decimal_mark(marked, table.separator, f"{table.path}, {row_word(table.path)}")
    # A run's categories come from the whole file, and so have the word of its own row of totals.
    totals = Totals(len(numbers), {key for each in fields for key in each.categories} if table.lenient else ())
    summed = [span.start for each, span in spans(fields) if each.type == "number"]
    places = {name: at for at, name in enumerate(table.header)}
    last = int(np.argmax([places[name] for name in written]))
    for frame, following in pairwise(chain(table.frames(texts, decimal_point=mark == "."), [None])):
        assert frame is not None
        values, wrong = values_of(cells := frame[written], fields, mark)
        worded, rows = np.zeros_like(wrong), np.flatnonzero(wrong.any(1))
        worded[wrong] = is_totals_word(pd.Series(cells.iloc[rows].to_numpy(object)[wrong[rows]], dtype=object))
        others = frame.drop(columns=numbers)
        kept = ~totals.among(values[:, summed], np.asarray(worded.any(1)), others, is_last=following is None)
        named, lines = {role: each[kept] for role, each in roles.cells(frame).items()}, frame.index.to_numpy()
        # A cell that was left out moves all later ones, so a short row is not one with missing values.
        wrong[:, last] |= table.ends_before(frame, written[last])
        wrong &= (frame[roles.by_role["label"]] != "").to_numpy(bool)[:, None] if labelled else True
        yield chunk_of(cells[kept], values[kept], wrong[kept], fields, named, lines[~kept].tolist())


def chunk_of(
    frame: "pd.DataFrame",
    values: np.ndarray,
    wrong: np.ndarray,
    fields: Sequence[Field],
    cells: Mapping[str, np.ndarray],
    totals: Sequence[int] = (),
) -> Chunk:
    faults, lines = {}, frame.index.to_numpy()
    for at, (each, span) in enumerate(spans(fields)) if wrong.any() else ():
        if len(rows := np.flatnonzero(wrong[:, at])):
            values[rows, span.start] = np.inf
            faults[each.name] = fault_in(each, frame.iat[rows[0], at]), lines[rows]
    return Chunk(values, lines, cells, faults, totals)


def written_rows(path: Path, roles: ColumnRoles, fields: Sequence[Field], lines: np.ndarray) -> list[Preview]:
    """The ID and those fields, as the file spells them. A column that is no feature may be private, and is left out."""
    table, found = roles.further_table(path, [each.name for each in fields], labelled=False), dict[int, Preview]()
    written = as_written(table.header, fields)
    for whole in table.frames(written):
        frame = whole[whole.index.isin(lines)]
        cells, ids = zip(*(as_text(frame[name]) for name in written), strict=True), roles.cells(frame).get("id")
        for at, (line, values) in enumerate(zip(frame.index.tolist(), cells, strict=True)):
            found[line] = of_cells(written, values)
            if ids is not None:
                found[line]["id"] = one_line(ids[at])
    return [found.get(line, {}) for line in lines.tolist()]


def as_written(header: Iterable[str], fields: Sequence[Field]) -> list[str]:
    counts = Counter(header)
    spelt = {column_name(name): name for name in counts}
    if lacking := [each.name for each in fields if column_name(each.name) not in spelt]:
        raise BenchError(f"the table has no column {some(lacking)}. Give it those that the model was trained on.")
    written = [each.name if each.name in counts else spelt[column_name(each.name)] for each in fields]
    if twice := [name for name in written if counts[name] > 1]:
        raise BenchError(f"the table has the column {some(twice)} twice. Remove one.")
    return written


def problems_in(path: Path | None, chunks: Sequence[Chunk]) -> list[str]:
    """A sentence for each column with cells that cannot be read."""
    problems = []
    for name in dict.fromkeys(name for each in chunks for name in each.faults):
        faults = [each.faults[name] for each in chunks if name in each.faults]
        first, *others = np.concatenate([lines for _, lines in faults]).tolist()
        word, shown = row_word(path) if path else "row", list(map(str, others[:3]))
        shown += [counted(len(others) - 3, "other")] if others[3:] else []
        more = f" The same holds for {plural(word, len(others))} {some(shown)}." if others else ""
        problems.append(f"{place(path, first) if path else f'row {first}'}: the column {name!r} {faults[0][0]}{more}")
    return problems
