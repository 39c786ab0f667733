"""NumPy's files of vectors."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError, first_line
from bench.common.table_files import ARRAYS
from bench.common.words import listed, some
from bench.data.bundles import NPZ_ERRORS, array_headers
from bench.data.kinds.vectors.fields import Field
from bench.data.kinds.vectors.files import VALUES_AT_ONCE, Chunk, check_size
from bench.data.kinds.vectors.logits import OUTPUT
from bench.data.own.spellings import plain_number

_SAVE = "Save it with numpy.savez, with `x` (N×D numbers) and `y` (N integers or strings)."


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAYS


def without_identifiers(values: np.ndarray, width: int, identifiers: Sequence[int]) -> np.ndarray:
    """An array may have the `width` of the model, or that of the training array."""
    return np.delete(values, list(identifiers), 1) if values.shape[1] == width + len(identifiers) else values


def array_chunks(
    path: Path, fields: Sequence[Field], identifiers: Sequence[int], *, labelled: bool
) -> tuple[list[str], Iterator[Chunk]]:
    """The names of its columns, and its rows. It must have the `fields`, if there are any."""
    if others := [each.name for each in fields if each.type in ("category", "date")]:
        raise BenchError(f"{path} is an array, which cannot hold {some(others)}. Give a table.")
    columns = [name for each in fields for name in each.columns]
    try:
        arrays = {"x": np.load(path, mmap_mode="r")} if path.suffix.lower() == ".npy" else _arrays(path)
    except NPZ_ERRORS as error:
        raise BenchError(f"{path} cannot be read ({first_line(error)}). {_SAVE}") from None
    wanted = [name for name in ("x", "logits") if name in arrays]
    if columns and not any(map(OUTPUT.fullmatch, columns)):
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
    if not width:
        raise BenchError(f"{path} has no features. {_SAVE}")
    check_size(path, count, width)

    def chunk(part: slice) -> Chunk:
        values = np.hstack([arrays[name][part] for name in wanted]).astype(float)
        values = without_identifiers(values, len(names), identifiers)
        lines = np.arange(len(values)) + part.start + 1
        return Chunk(values, lines, {title: each[part] for title, each in texts.items()})

    step = max(1, VALUES_AT_ONCE // width)
    return names, (chunk(slice(start, start + step)) for start in range(0, count, step))


def _arrays(path: Path) -> dict[str, np.ndarray]:
    headers = array_headers(path, ("x", "y", "split", "group", "logits"))
    for name, (shape, _, dtype) in headers.items():
        if dtype.hasobject:
            raise BenchError(f"{path}: `{name}` holds Python objects. Convert it, as with `.astype(str)`.")
        check_size(path, math.prod(shape[:1]), math.prod(shape[1:]) * max(1, dtype.itemsize // 8))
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
