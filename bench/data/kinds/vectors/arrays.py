"""Vectors in NumPy's files."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError, first_line
from bench.common.words import listed
from bench.data.bundles import array_header
from bench.data.kinds.vectors.chunks import VALUES_AT_ONCE, Chunk, check_size
from bench.data.kinds.vectors.logits import LOGIT
from bench.data.own.spellings import plain_number

_SAVE = "Save it with numpy.savez, with `x` (N×D numbers) and `y` (N integers or strings)."


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy")


def without_identifiers(values: np.ndarray, width: int, identifiers: Sequence[int]) -> np.ndarray:
    """An array may have the `width` of the model, or that of the training array."""
    return np.delete(values, list(identifiers), 1) if values.shape[1] == width + len(identifiers) else values


def array_chunks(
    path: Path, columns: Sequence[str] | None, identifiers: Sequence[int], labelled: bool
) -> Iterator[Chunk]:
    try:
        arrays = _arrays(path)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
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
    check_size(path, count, width)
    for start in range(0, count, step := max(1, VALUES_AT_ONCE // width)):
        part = slice(start, start + step)
        values = np.hstack([arrays[name][part] for name in wanted]).astype(float)
        values = without_identifiers(values, len(names), identifiers)
        lines = np.arange(start, start + len(values)) + 1
        yield Chunk(names, values, lines, {title: each[part] for title, each in texts.items()})


def _arrays(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".npy":
        return {"x": np.load(path, mmap_mode="r")}
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        names = {name.lower(): name for name in arrays if name.lower() in ("x", "y", "split", "group", "logits")}
        for name in names.values():
            with archive.open(f"{name}.npy" if f"{name}.npy" in archive.namelist() else name) as file:
                shape, _, dtype = array_header(file)
            if dtype.hasobject:
                raise BenchError(f"{path}: `{name}` holds Python objects. Convert it, as with `.astype(str)`.")
            check_size(path, math.prod(shape[:1]), math.prod(shape[1:]) * max(1, dtype.itemsize // 8))
        return {name: arrays[written] for name, written in names.items()}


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
