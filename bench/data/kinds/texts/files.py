"""Tables of texts, and files with a text on each line. Training and `predict` both read through here."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.hashing import short_hash
from bench.common.number_cells import are_numbers, plain_cells
from bench.common.table_files import count_lines, format_of, text_opener
from bench.common.tables import Table, as_text, place, reading, row_word
from bench.common.words import column_name, listed, plural, some
from bench.data.kinds import Warn
from bench.data.own.identifiers import names_samples
from bench.data.own.roles import ColumnRoles, joined_cells
from bench.data.own.table_reader import check_rows, refuse_problems

_LINES_AT_ONCE = 1 << 14
# A longer header is more likely the first text of a file that has none.
_LONGEST_NAME = 24


@dataclass(frozen=True, eq=False)
class Chunk:
    texts: Sequence[str]
    lines: np.ndarray
    cells: Mapping[str, np.ndarray]
    broken: Sequence[int] = ()
    """The lines that are no whole row."""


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


def later_column(title: object, names: Iterable[str], roles: ColumnRoles, known: str, warn: Warn) -> str:
    """The `text_column` of a table that should be like the training one."""
    if column_name(found := text_column(title, names, roles, known)) not in (column_name(known), "text"):
        warn(f"{title} has no column {known!r}, so {found!r} is read as the text.")
    return found


def table_chunks(table: Table, column: str, roles: ColumnRoles) -> Iterator[Chunk]:
    for frame in table.frames([column]):
        if isinstance(next(iter(frame[column].dropna()), ""), np.ndarray | list | dict | bytes):
            raise BenchError(f"the column {column!r} of {table.path} holds no texts. For embeddings, use --features.")
        lines = frame.index.to_numpy()
        yield Chunk(
            as_text(frame[column]).tolist(), lines, roles.cells(frame), sorted(table.broken & set(lines.tolist()))
        )


def further_chunks(
    path: Path, column: str, roles: ColumnRoles, *, labelled: bool, lenient: bool, warn: Warn
) -> Iterator[Chunk]:
    """Of a file like the training one, whose texts were in this `column`. With `lenient`, it may have any length."""
    if format_of(path) == ".txt" and not labelled and not _has_header(path, column, roles):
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
    yield from table_chunks(table, later_column(path, table.header, roles, column, warn), roles)


def _has_header(path: Path, column: str, roles: ColumnRoles) -> bool:
    """A spreadsheet saves a table with tabs as .txt."""
    with reading(path), text_opener(path)() as file:
        first = [line.strip() for line in islice(file, 10) if line.strip()]
    names, others = {column_name(column), "text"}, set(roles.by_role.values())
    for at, line in enumerate(first):
        cells = {column_name(cell.strip('"')) for cell in re.split(r"[\t,;]", line)}
        if cells & names and (cells & others or "\t" in line or (not at and len(cells) == 1)):
            return True
    return False


def whole_file(path: Path, given: Iterable[Chunk], *, labelled: bool) -> dict[str, Any]:
    """As a run caches it, without the rows that have no text."""
    import pandas as pd

    chunks = list(given)
    texts = [text for each in chunks for text in each.texts]
    if not any(texts):
        raise BenchError(f"{path} has no texts. Give one for each sample.")
    if are_numbers(plain_cells(pd.Series(list(filter(None, texts[:1000])), dtype=object))).all():
        raise BenchError(f"the texts of {path} are all numbers. Name the column of texts `text`, or use --features.")
    lines, sizes = np.concatenate([each.lines for each in chunks]), np.array(list(map(len, texts)))
    cells = joined_cells(path, [each.cells for each in chunks]) if labelled else {}
    cells = {role: each[sizes > 0] for role, each in cells.items()}
    problems = [
        f"{place(path, lines[row])}: a text has {sizes[row]:,} characters; the limit is {limits.TEXT_CHARACTERS:,}. "
        "Shorten it, since the encoder reads only its start."
        for row in np.flatnonzero(sizes > limits.TEXT_CHARACTERS)
    ]
    classes = refuse_problems(path, problems, cells, lines[sizes > 0])
    if labelled and not classes:
        raise BenchError(f"no text of {path} has a label. Give each its class.")
    empty, encoded = (
        list(map(str, lines[sizes == 0].tolist())),
        [text.encode(errors="replace") for text in texts if text],
    )
    remark = f"Skipped for having no text: {plural(row_word(path), len(empty))} {some(empty)} of {path.name}."
    return cells | {
        "lines": lines[sizes > 0],
        "characters": np.frombuffer(b"".join(encoded), np.uint8),
        "lengths": np.array(list(map(len, encoded))),
        "contents": np.frombuffer(b"".join(map(short_hash, encoded)), "<u8"),
        "classes": classes,
        "totals": [],
        "remarks": [remark] if empty else [],
    }
