"""Tables and NumPy's files of vectors, read a part at a time. Training and `predict` both read through here."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError, first_line
from bench.common.number_cells import decimal_mark, not_a_number, numbers_of
from bench.common.tables import Table, column_name, row_word
from bench.common.words import listed, some
from bench.data.bundles import NPZ_ERRORS, array_headers
from bench.data.kinds.vectors.identifiers import names_samples
from bench.data.kinds.vectors.logits import LOGIT
from bench.data.own.columns import COLUMNS
from bench.data.own.spellings import plain_number
from bench.data.own.totals import Totals, is_totals_word

if TYPE_CHECKING:
    import pandas as pd

VALUES_AT_ONCE = 1 << 20
_SAVE = "Save it with numpy.savez, with `x` (N×D numbers) and `y` (N integers or strings)."


@dataclass(frozen=True, eq=False)
class Chunk:
    columns: Sequence[str]
    values: np.ndarray
    """N×D, in float64. A missing value is NaN."""
    lines: np.ndarray
    """Each row's line in the file, or its number from 1."""
    texts: Mapping[str, np.ndarray]
    """Those of `label`, `split` and `group` that the file has."""
    identifiers: Sequence[str] = ()
    """The columns that are left out."""
    totals: Sequence[int] = ()
    """The lines that are left out."""


def read_vectors(
    path: Path, columns: Sequence[str] = (), identifiers: Sequence[int] = (), *, labelled: bool = False
) -> Iterator[Chunk]:
    """With `columns` a table must have those, in any order, and its others are ignored.

    `identifiers` are as in `VectorKind`. Text that is no number is an error, except in a row that lacks its label.
    """
    if is_array_file(path):
        return _array_chunks(path, columns, identifiers, labelled)
    return _table_chunks(path, columns, labelled)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy")


def _check_size(path: Path, rows: int, width: int) -> None:
    if not width:
        raise BenchError(f"{path} has no features. Give columns of numbers beside `label`.")
    sizes = {"rows": (rows, limits.SAMPLES), "features": (width, limits.FEATURES)}
    for noun, (count, limit) in (sizes | {"values": (rows * width, limits.FEATURE_VALUES)}).items():
        if count > limit:
            raise BenchError(f"{path} has {count:,} {noun}; the limit is {limit:,}. Give a part of them.")


# Tables


def numbers_in(frame: "pd.DataFrame", columns: Sequence[str]) -> np.ndarray:
    """A DataFrame's values, with a row for each of its own."""
    frame = frame[_as_written(frame, columns)]
    if len(frame.columns) > len(columns):
        raise BenchError(f"the table has the column {frame.columns[frame.columns.duplicated()][0]} twice. Remove one.")
    values, wrong = numbers_of(frame, decimal_mark([frame], ",", "the row"))
    _refuse_text(frame, wrong, "the row")
    return values


def _table_chunks(path: Path, columns: Sequence[str], labelled: bool) -> Iterator[Chunk]:
    import pandas as pd

    if columns:
        table = Table(path, ["label", *columns] if labelled else columns, COLUMNS)
    else:
        table = Table(path, ["label"], COLUMNS, limits.FEATURE_TABLE_BYTES)
        _check_size(path, table.count_rows(), sum(column_name(name) not in ("", *COLUMNS) for name in table.header))
    place, frames = f"{path}, {row_word(path)}", table.frames()
    if (first := next(frames, None)) is None:
        return
    identifiers = []
    if not columns:
        features = [name for name in first.columns if name not in COLUMNS]
        identifiers = [name for name in features if names_samples(name, first[name], is_index=name in table.index)]
        columns = [name for name in features if name not in identifiers]
        columns.sort(key=lambda name: bool(LOGIT.fullmatch(name)))
        _check_size(path, 0, len(columns))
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


def _as_written(frame: "pd.DataFrame", columns: Sequence[str]) -> list[str]:
    spelt = {column_name(name): name for name in frame.columns}
    if lacking := [name for name in columns if column_name(name) not in spelt]:
        raise BenchError(f"the table has no column {some(lacking)}. Give it those that the model was trained on.")
    return [name if name in frame else spelt[column_name(name)] for name in columns]


def _refuse_text(frame: "pd.DataFrame", wrong: np.ndarray, place: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise not_a_number(f"{place} {frame.index[row]}", frame.columns[column], frame.iat[row, column])


# NumPy's files


def without_identifiers(values: np.ndarray, width: int, identifiers: Sequence[int]) -> np.ndarray:
    """An array may have the `width` of the model, or that of the training array."""
    return np.delete(values, list(identifiers), 1) if values.shape[1] == width + len(identifiers) else values


def _array_chunks(path: Path, columns: Sequence[str], identifiers: Sequence[int], labelled: bool) -> Iterator[Chunk]:
    try:
        arrays = {"x": np.load(path, mmap_mode="r")} if path.suffix.lower() == ".npy" else _arrays(path)
    except NPZ_ERRORS as error:
        raise BenchError(f"{path} cannot be read ({first_line(error)}). {_SAVE}") from None
    wanted = [name for name in ("x", "logits") if name in arrays]
    if columns and not any(map(LOGIT.fullmatch, columns)):
        wanted = wanted[:1]
    if not wanted or (labelled and "y" not in arrays):
        raise BenchError(f"{path} holds {listed(arrays) or 'none of the arrays that are read'}. {_SAVE}")
    count = len(np.atleast_1d(arrays[wanted[0]]))
    if "logits" in arrays and arrays["logits"].ndim == 1:
        arrays["logits"] = arrays["logits"][:, None]
    for name in wanted:
        if arrays[name].ndim != 2 or arrays[name].dtype.kind not in "biuf" or len(arrays[name]) != count:
            raise BenchError(f"{path}: `{name}` is {arrays[name].dtype} of shape {arrays[name].shape}. {_SAVE}")
    given = {"label": "y", "split": "split", "group": "group"} if labelled else {}
    texts = {title: _texts(path, name, arrays[name], count) for title, name in given.items() if name in arrays}
    names = [f"x{number}" for number in range(arrays["x"].shape[1])] if "x" in arrays else []
    width = sum(arrays[name].shape[1] for name in wanted)
    if columns and width not in (len(columns), len(columns) + len(identifiers)):
        raise BenchError(f"{path} has {width:,} values a row, where the training data has {len(columns):,}.")
    names = list(columns or [*names, *_logit_columns(path, texts["label"], width - len(names))])
    _check_size(path, count, width)
    for start in range(0, count, step := max(1, VALUES_AT_ONCE // width)):
        part = slice(start, start + step)
        values = np.hstack([arrays[name][part] for name in wanted]).astype(float)
        values = without_identifiers(values, len(names), identifiers)
        lines = np.arange(start, start + len(values)) + 1
        yield Chunk(names, values, lines, {title: each[part] for title, each in texts.items()})


def _arrays(path: Path) -> dict[str, np.ndarray]:
    headers = array_headers(path, ("x", "y", "split", "group", "logits"))
    for name, (shape, _, dtype) in headers.items():
        if dtype.hasobject:
            raise BenchError(f"{path}: `{name}` holds Python objects. Convert it, as with `.astype(str)`.")
        _check_size(path, math.prod(shape[:1]), math.prod(shape[1:]) * max(1, dtype.itemsize // 8))
    with np.load(path, allow_pickle=False) as arrays:
        return {name.lower(): arrays[name] for name in headers}


def _texts(path: Path, name: str, values: np.ndarray, count: int) -> np.ndarray:
    if values.shape not in ((count,), (count, 1)):
        raise BenchError(f"{path}: `{name}` has the shape {values.shape}, for {count:,} rows. Give one value a row.")
    values = values.ravel()
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), "", values.astype(str))
    return np.char.strip(np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str))


def _logit_columns(path: Path, labels: np.ndarray, count: int) -> list[str]:
    """Labels from 0 are the columns' numbers. Others have theirs in sorted order. A lone one is the second's."""
    names = sorted({plain_number(each) for each in np.unique(labels).tolist() if each})
    if not count or set(names) <= set(map(str, range(count))):
        names = list(map(str, range(count)))
    elif len(names) != count and (count, len(names)) != (1, 2):
        raise BenchError(f"{path} has {count} logits for {len(names)} labels. Give a column for each, in sorted order.")
    elif all(re.fullmatch(r"-?\d+(\.\d+)?", each) for each in names):
        names.sort(key=float)
    return [f"logit_{name}" for name in (names[-1:] if count == 1 else names)]
