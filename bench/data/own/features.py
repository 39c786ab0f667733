"""Reads the user's files of vectors, each once into a cached array."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.tables import column_name, row_word
from bench.common.words import some
from bench.data.own.columns import COLUMNS, read_columns
from bench.data.own.decoded import versions_of
from bench.data.own.layout import printable
from bench.data.own.listing import Listing, Part
from bench.data.own.request import OwnData
from bench.data.own.vector_files import LOGIT, check_limits, read_vectors
from bench.data.sets import ImageSet, SetCache, Shape, array_digest
from bench.data.vectors import Vectors

# Raise this when a file would give other values: the cached copies are then made again.
_REVISION = 1
_NO_FEATURE = re.compile(r"(.*_)?id|index|row|target")
_VALUES_AT_ONCE, _UNBOUNDED = 1 << 20, 1e30


@dataclass(frozen=True, eq=False)
class _VectorFile:
    path: Path
    folder: Path
    columns: Sequence[str]
    lines: np.ndarray
    contents: np.ndarray
    reader: "VectorReader"

    def name(self, row: int) -> str:
        return f"{printable(self.path)}:{self.lines[row]}"

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        values = np.memmap(self.folder / "values.bin", "<f4", "r").reshape(-1, len(self.columns))
        step = max(1, _VALUES_AT_ONCE // len(self.columns))
        return (np.asarray(values[rows[start : start + step]]) for start in range(0, len(rows), step))

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> ImageSet:
        vectors = self.reader.vectors
        assert vectors is not None
        values = (row for part in self.parts(rows) for row in vectors.standardise(part))
        origin = [self.folder.name, array_digest(rows.astype("<i8")), vectors.mean, vectors.std]
        beyond = np.concatenate([vectors.out_of_range(vectors.standardise(part)) for part in self.parts(rows)])
        extras = {"groups": groups, "out_of_range": beyond if beyond.any() else None}
        return cache.set_of(origin, values, labels, shape, "<f4", **extras)


class VectorReader:
    def __init__(self, own: OwnData, cache: SetCache) -> None:
        self.cache, self.path = cache, self.checked(own.path, "--features")
        self.vectors: Vectors | None = None
        self._columns: Sequence[str] | None = None
        self.labelled = self._read(self.path, labelled=True)

    def shape(self, train: Part) -> Shape:
        """Also fixes the standardisation, from these samples alone."""
        source = train.listing.source
        assert isinstance(source, _VectorFile)
        mean = sum(part.sum(0, dtype=float) for part in source.parts(train.rows)) / len(train.rows)
        std = np.sqrt(sum(np.square(part - mean).sum(0) for part in source.parts(train.rows)) / len(train.rows))
        # Below this, a column's spread is the rounding of float32.
        std = np.where(std > 1e-7 * np.abs(mean), std, 1)
        logits = _logit_classes(self.path, source.columns, np.unique(train.names).tolist())
        ends = np.array([(part.min(0), part.max(0)) for part in source.parts(train.rows)])
        low, high = (ends[:, 0].min(0) - mean) / std, (ends[:, 1].max(0) - mean) / std
        # A constant column says nothing of its scale.
        room = np.where(high > low, high - low, _UNBOUNDED)
        bounds = (low - room).tolist(), (high + room).tolist()
        self.vectors = Vectors(source.columns, np.asarray(mean).tolist(), std.tolist(), *bounds, logits)
        return len(source.columns), 1, 1

    def checked(self, path: Path, option: str) -> Path:
        if not path.is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{option} {path} {fault}. With --features, give a CSV, Parquet or .npz file.")
        return path.resolve()

    def is_labelled(self, path: Path) -> bool:
        return path == self.path

    def unlabelled(self, path: Path) -> Listing:
        return self._read(path, labelled=False)

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        listing = self._read(path, labelled=True)
        if unknown := [name for name in listing.classes if name not in classes]:
            raise BenchError(f"--shifted {path} has labels that name no class: {some(unknown)}. Correct them.")
        return listing

    def _read(self, path: Path, *, labelled: bool) -> Listing:
        origin = [_REVISION, versions_of([path]), self._columns, labelled]
        folder, about = self.cache.folder(origin, lambda draft: self._store(path, draft, labelled))
        self._columns, arrays = about["columns"], {file.stem: np.load(file) for file in folder.glob("*.npy")}
        source = _VectorFile(path, folder, about["columns"], arrays["lines"], arrays["contents"], self)
        rows = np.argsort(source.contents, kind="stable")
        if not labelled:
            return Listing(source, rows, np.full(len(rows), ""), np.full(len(rows), ""))
        names, splits, groups, remarks = read_columns(
            path, arrays, lambda row: f"{path}, {row_word(path)} {source.lines[row]}"
        )
        skipped = {source.name(int(row)): "no label" for row in np.flatnonzero(names == "")}
        if suspects := [name for name in source.columns if _NO_FEATURE.fullmatch(column_name(name))]:
            remarks.append(f"The column {some(suspects)} is taken as a feature. If it is none, remove it.")
        return Listing(source, rows[names[rows] != ""], names, splits, groups, skipped, remarks)

    def _store(self, path: Path, draft: Path, labelled: bool) -> dict[str, Any]:
        if self._columns is None:
            check_limits(path)
        kept: dict[str, list[np.ndarray]] = {name: [] for name in ("lines", "contents", *COLUMNS)}
        columns: Sequence[str] = ()
        with (draft / "values.bin").open("wb") as file:
            for chunk in read_vectors(path, self._columns, labelled=labelled):
                columns, values = chunk.columns, np.ascontiguousarray(chunk.values)
                file.write(values.data)
                contents = np.frombuffer(b"".join(hashlib.sha256(row.data).digest()[:8] for row in values), "<u8")
                for name, array in {"lines": chunk.lines, "contents": contents, **chunk.texts}.items():
                    kept[name].append(array)
        if not columns:
            raise BenchError(f"{path} has no rows. Give one for each sample.")
        for name in (name for name, parts in kept.items() if parts):
            np.save(draft / f"{name}.npy", np.concatenate(kept[name]))
        return {"columns": list(columns)}


def _logit_classes(path: Path, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
    written = [found[1] for found in map(LOGIT.fullmatch, columns) if found]
    spelt = {column_name(name): name for name in classes}
    names = [name if name in classes else spelt.get(column_name(name), name) for name in written]
    if extra := [name for name in names if name not in classes]:
        raise BenchError(
            f"{path} has logits of {some(extra)}, which is no class of its training samples. Add samples of it, or "
            "remove that column. A class that the model knows cannot be held out."
        )
    if names and (lacking := [f"logit_{name}" for name in classes if name not in names]):
        raise BenchError(f"{path} has no column {some(lacking)}. Add it, or treat that class as OOD with --hold-out.")
    return names
