"""Tables of texts, and files with a text on each line. Training and `predict` both read through here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.table_files import count_lines, format_of, text_opener
from bench.common.tables import Table, as_text, reading
from bench.common.words import column_name, listed, some
from bench.data.own.identifiers import names_samples
from bench.data.own.roles import ColumnRoles
from bench.data.own.table_reader import check_rows

_LINES_AT_ONCE = 1 << 14
# A longer header is more likely the first text of a file that has none.
_LONGEST_NAME = 24


@dataclass(frozen=True, eq=False)
class Chunk:
    texts: Sequence[str]
    lines: np.ndarray
    cells: Mapping[str, np.ndarray]
    too_long: Sequence[int] = ()
    """The lines with more cells than the header."""


def text_column(title: object, names: Iterable[str], roles: ColumnRoles, known: str = "text") -> str:
    """The column of the `known` name, or `text`, or else the only one that has no other use."""
    left = [name for name in roles.others(names) if name]
    spelt = {column_name(name): name for name in left}
    if found := spelt.get(column_name(known)) or spelt.get("text"):
        return found
    # Beside a text, a subject is a mail's and not a person.
    left = [name for name in left if column_name(name) == "subject" or not names_samples(name)]
    if len(left) == 1 and len(left[0]) <= _LONGEST_NAME and left[0].count(" ") < 2:
        return left[0]
    if len(left) > 1:
        raise BenchError(
            f"{title} has no column {known!r}, and {some(list(map(repr, left)), 10)} could each be the text. Rename "
            "that one, or in a run leave out the others with --ignore."
        )
    found = f", only {listed(repr(name[:60]) for name in left)}" if left else ""
    raise BenchError(f"{title} has no column {known!r}{found}. Put that name above the texts.")


def table_chunks(table: Table, column: str, roles: ColumnRoles) -> Iterator[Chunk]:
    for frame in table.frames([column]):
        if isinstance(next(iter(frame[column].dropna()), ""), np.ndarray | list | dict | bytes):
            raise BenchError(f"the column {column!r} of {table.path} holds no texts. For embeddings, use --features.")
        lines = frame.index.to_numpy()
        yield Chunk(
            as_text(frame[column]).tolist(), lines, roles.cells(frame), sorted(table.too_long & set(lines.tolist()))
        )


def further_chunks(path: Path, column: str, roles: ColumnRoles, *, labelled: bool, lenient: bool) -> Iterator[Chunk]:
    """Of a file like the training one, whose texts were in this `column`. With `lenient`, it may have any length."""
    if format_of(path) == ".txt" and not labelled and not _has_header(path, column):
        with reading(path):
            check_rows(path, 0 if lenient else count_lines(path, limits.FEATURE_TABLE_BYTES))
            with text_opener(path)() as file:
                lines = ((number, line.strip()) for number, line in enumerate(file, start=1) if line.strip())
                while part := dict(islice(lines, _LINES_AT_ONCE)):
                    if any("\0" in text for text in part.values()):
                        raise BenchError(f"{path} is not a text file. Save it as UTF-8.")
                    yield Chunk(list(part.values()), np.array(list(part)), {})
        return
    table = roles.further_table(
        path, (), labelled=labelled, lenient=lenient, likely=[column, "text", *roles.by_role.values()]
    )
    check_rows(path, 0 if lenient else table.count_rows())
    yield from table_chunks(table, text_column(path, table.header, roles, column), roles)


def _has_header(path: Path, column: str) -> bool:
    """A spreadsheet saves a table with tabs as .txt."""
    with reading(path), text_opener(path)() as file:
        first = [line.strip() for line in islice(file, 10) if line.strip()]
    rows = ([cell.strip('"') for cell in line.replace(";", "\t").replace(",", "\t").split("\t")] for line in first)
    names = {column_name(column), "text"}
    return any(names & set(map(column_name, cells)) and (not at or "\t" in first[at]) for at, cells in enumerate(rows))
