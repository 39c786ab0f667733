"""Copies a file of vectors into a folder of the cache, as float32 values without identifiers or totals."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.number_cells import not_a_number
from bench.common.tables import row_word
from bench.data.kinds.vectors.arrays import is_array_file
from bench.data.kinds.vectors.chunks import VALUES_AT_ONCE, Chunk, as_float32
from bench.data.kinds.vectors.files import check_limits, read_vectors
from bench.data.kinds.vectors.identifiers import KEEP, NumberedColumns
from bench.data.kinds.vectors.logits import logit_count, probability_total
from bench.data.own.columns import COLUMNS

# Raise this when a file would give other values: the cached copies are then made again.
REVISION = 3
_VALUES = "values.bin"


def store_vectors(
    path: Path, folder: Path, columns: Sequence[str] | None, identifiers: Sequence[int], *, labelled: bool
) -> dict[str, Any]:
    """Without `columns` it is the training file, which decides them."""
    if columns is None:
        check_limits(path)
    kept: dict[str, list[np.ndarray]] = {name: [] for name in ("lines", *COLUMNS)}
    chunk, numbered, totals, is_used = None, None, list[int](), list[np.ndarray]()
    with (folder / _VALUES).open("wb") as file:
        for chunk in read_vectors(path, columns, identifiers, labelled=labelled):
            used = chunk.texts["label"] != "" if labelled else np.ones(len(chunk.lines), bool)
            file.write(_checked(path, chunk, used).data)
            is_used.append(used)
            totals += chunk.totals
            for name, array in {"lines": chunk.lines, **chunk.texts}.items():
                kept[name].append(array)
            if columns is None:
                numbered = numbered or NumberedColumns(chunk.columns)
                numbered.add(chunk.values[used], {name: each[used] for name, each in chunk.texts.items()})
    if chunk is None or not any(map(len, is_used)):
        raise BenchError(f"{path} has no rows. Give one for each sample.")
    if not any(each.any() for each in is_used):
        raise BenchError(f"no row of {path} has a label. Give each sample its class.")
    places = numbered.found() if numbered else []
    names = [name for at, name in enumerate(chunk.columns) if at not in places]
    if not names:
        raise BenchError(f"{path} has no features, only numbers that count its rows. {how_to_keep(path)}")
    if places:
        _remove_columns(folder, len(chunk.columns), places)
    hashes = (hashlib.sha256(row.data).digest()[:8] for part in stored_parts(folder, len(names)) for row in part)
    kept["contents"] = [np.frombuffer(b"".join(hashes), "<u8")]
    for name in (name for name, parts in kept.items() if parts):
        np.save(folder / f"{name}.npy", np.concatenate(kept[name]))
    parts = stored_parts(folder, len(names), np.flatnonzero(np.concatenate(is_used)))
    first = len(names) - logit_count(names)
    return {
        "columns": names,
        "left_out": [*chunk.identifiers, *(chunk.columns[at] for at in places)],
        "identifiers": places if is_array_file(path) else [],
        "totals": totals,
        "probability_total": probability_total(path, (part[:, first:] for part in parts)),
    }


def how_to_keep(path: Path) -> str:
    if is_array_file(path):
        return "To train on such a column, add 0.5 to its values."
    return f"To train on such a column, start its name with {KEEP}_."


def stored_parts(folder: Path, width: int, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    values, step = np.memmap(folder / _VALUES, "<f4", "r").reshape(-1, width), max(1, VALUES_AT_ONCE // width)
    rows = np.arange(len(values)) if rows is None else rows
    return (np.asarray(values[rows[start : start + step]]) for start in range(0, len(rows), step))


def _checked(path: Path, chunk: Chunk, used: np.ndarray) -> np.ndarray:
    """Every value of the `used` rows is finite, except that some of a row's logits may be -inf."""
    values, first = as_float32(chunk.values), len(chunk.columns) - logit_count(chunk.columns)
    sound = np.isfinite(values)
    sound[:, first:] |= np.isneginf(values[:, first:]) & sound[:, first:].any(1, keepdims=True)
    if len(faults := np.argwhere(~sound & used[:, None])):
        row, column = faults[0]
        place = f"{path}, {row_word(path)} {chunk.lines[row]}"
        raise not_a_number(place, chunk.columns[column], chunk.values[row, column])
    return values


def _remove_columns(folder: Path, width: int, places: Sequence[int]) -> None:
    with (narrow := folder / "narrow.bin").open("wb") as file:
        for part in stored_parts(folder, width):
            file.write(np.delete(part, places, 1).tobytes())
    narrow.replace(folder / _VALUES)
