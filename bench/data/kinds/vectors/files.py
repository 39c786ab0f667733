"""Files of vectors, read a part at a time. Training and `predict` both read through here."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.number_cells import decimal_mark, not_a_number, numbers_of
from bench.common.tables import Table, column_name, is_parquet, row_word
from bench.common.words import some
from bench.data.kinds.vectors.arrays import array_chunks, is_array_file
from bench.data.kinds.vectors.chunks import Chunk, check_size
from bench.data.kinds.vectors.identifiers import is_kept, names_samples
from bench.data.kinds.vectors.logits import LOGIT
from bench.data.own.columns import COLUMNS
from bench.data.own.totals import Totals, is_totals_word

if TYPE_CHECKING:
    import pandas as pd


def read_vectors(
    path: Path, columns: Sequence[str] | None = None, identifiers: Sequence[int] = (), *, labelled: bool = False
) -> Iterator[Chunk]:
    """With `columns` a table must have those, in any order, and its others are ignored.

    `identifiers` are as in `Vectors`. Text that is no number is an error, except in a row that lacks its label.
    """
    if is_array_file(path):
        return array_chunks(path, columns, identifiers, labelled)
    return _table_chunks(Table(path, [*(["label"] if labelled else []), *(columns or ())], COLUMNS), columns, labelled)


def check_limits(path: Path) -> None:
    """Before a table is parsed, from its size and its lines."""
    if is_array_file(path):
        return
    if path.stat().st_size > limits.FEATURE_TABLE_BYTES:
        raise BenchError(f"{path} is over the limit of {limits.FEATURE_TABLE_BYTES >> 30} GiB. Give a part of it.")
    width = sum(bool(name) and column_name(name) not in COLUMNS for name in Table(path, ["label"], COLUMNS).header)
    if is_parquet(path):
        import pyarrow.parquet

        check_size(path, pyarrow.parquet.read_metadata(path).num_rows, width)
        return
    with path.open("rb") as file:
        check_size(path, sum(part.count(b"\n") for part in iter(lambda: file.read(1 << 24), b"")) - 1, width)


def numbers_in(frame: "pd.DataFrame", columns: Sequence[str]) -> np.ndarray:
    """A DataFrame's values, with a row for each of its own."""
    frame = frame[_as_written(frame, columns)]
    if len(frame.columns) > len(columns):
        raise BenchError(f"the table has the column {frame.columns[frame.columns.duplicated()][0]} twice. Remove one.")
    values, wrong = numbers_of(frame, decimal_mark([frame], ",", "the row"))
    _refuse_text(frame, wrong, "the row")
    return values


def _table_chunks(table: Table, columns: Sequence[str] | None, labelled: bool) -> Iterator[Chunk]:
    import pandas as pd

    place, frames = f"{table.path}, {row_word(table.path)}", table.frames()
    if (first := next(frames, None)) is None:
        return
    identifiers = [] if columns else _identifiers(table, first)
    if not columns:
        features = [name for name in first.columns if name not in (*COLUMNS, *identifiers)]
        columns = sorted(features, key=lambda name: bool(LOGIT.fullmatch(name)))
    check_size(table.path, 0, len(columns))
    written, totals = _as_written(first, columns), Totals(len(columns))
    mark = decimal_mark((each[written] for each in table.frames(decimal_point=False)), table.separator, place)
    parts = chain([first], frames) if mark == "." else table.frames(decimal_point=False)
    for frame, following in pairwise(chain(parts, [None])):
        assert frame is not None
        values, wrong = numbers_of(cells := frame[written], mark)
        worded, rows = np.zeros_like(wrong), np.flatnonzero(wrong.any(1))
        worded[wrong] = is_totals_word(pd.Series(cells.iloc[rows].to_numpy(object)[wrong[rows]], dtype=object))
        kept = ~totals.among(values, np.asarray(worded.any(1)), frame.drop(columns=written), is_last=following is None)
        texts = {name: frame[name].to_numpy(str) for name in COLUMNS if name in frame and labelled}
        _refuse_text(cells, wrong & (kept & (texts["label"] != "" if labelled else True))[:, None], place)
        texts, lines = {name: each[kept] for name, each in texts.items()}, frame.index.to_numpy()
        yield Chunk(columns, values[kept], lines[kept], texts, identifiers, lines[~kept].tolist())


def _identifiers(table: Table, frame: "pd.DataFrame") -> list[str]:
    names = [name for name in frame.columns if name not in COLUMNS and not is_kept(name)]
    return [name for name in names if name in table.index or names_samples(name, frame[name])]


def _as_written(frame: "pd.DataFrame", columns: Sequence[str]) -> list[str]:
    spelt = {column_name(name): name for name in frame.columns}
    if lacking := [name for name in columns if column_name(name) not in spelt]:
        raise BenchError(f"the table has no column {some(lacking)}. Give it those that the model was trained on.")
    return [name if name in frame else spelt[column_name(name)] for name in columns]


def _refuse_text(frame: "pd.DataFrame", wrong: np.ndarray, place: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise not_a_number(f"{place} {frame.index[row]}", frame.columns[column], frame.iat[row, column])
