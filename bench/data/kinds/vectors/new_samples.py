"""Reads the vectors that a user gives an exported model."""

import os
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import expand_user, printable
from bench.data.kinds import Sample, Warn
from bench.data.kinds.vectors import VectorKind
from bench.data.kinds.vectors.files import numbers_in, read_vectors, without_identifiers
from bench.data.kinds.vectors.logits import check_kind
from bench.data.own.totals import totals_remarks


def samples_in(given: Any, vectors: VectorKind, warn: Warn) -> Iterator[Sample]:
    for names, values in _tables(given, vectors, warn):
        check_kind(values, vectors)
        # A value that is too large becomes infinite, and so out of range.
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(values, "<f4")
        yield from zip(names, vectors.standardise(values)[:, None, None], strict=True)


def _tables(given: Any, vectors: VectorKind, warn: Warn) -> Iterator[tuple[Sequence[str | None], np.ndarray]]:
    """A missing value is passed on as NaN, which makes its row unknown."""
    if isinstance(given, str | os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes vectors: give a CSV, Parquet or .npz file.")
        for chunk in read_vectors(path, vectors.columns, vectors.identifiers):
            for remark in totals_remarks(path, chunk.totals):
                warn(remark)
            yield [f"{printable(path)}:{line}" for line in chunk.lines.tolist()], chunk.values
    elif hasattr(given, "columns"):
        yield [None] * len(given), numbers_in(given.rename(columns=str), vectors.columns)
    elif isinstance(given, list | tuple) and not all(each is None or isinstance(each, Real) for each in given):
        for each in given:
            yield from _tables(each, vectors, warn)
    else:
        yield [None] * len(values := _array(given, vectors)), values


def _array(given: Any, vectors: VectorKind) -> np.ndarray:
    width = len(vectors.columns)
    values = without_identifiers(np.atleast_2d(given), width, vectors.identifiers)
    if values.dtype.kind not in "biufO" or values.shape[1:] != (width,):
        raise BenchError(
            f"this model takes vectors of {width} numbers, not {values.dtype} of shape {values.shape}. Give a file, a "
            f"DataFrame, or an N×{width} array."
        )
    if values.dtype.kind != "O":
        return values
    import pandas as pd

    return numbers_in(pd.DataFrame(values, columns=list(vectors.columns), dtype=object), vectors.columns)
