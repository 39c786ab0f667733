"""Reads what a user gives an exported model, as batches that the model takes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from bench.common.errors import BenchError
from bench.common.files import expand_user
from bench.data.image_files import files_under, read_image, to_rgb
from bench.data.own.chunks import as_float32
from bench.data.own.layout import printable
from bench.data.own.logits import check_kind
from bench.data.own.totals import totals_remarks
from bench.data.own.vector_arrays import without_identifiers
from bench.data.own.vector_files import numbers_in, read_vectors
from bench.data.resizing import Resize
from bench.data.sets import to_shape
from bench.data.vectors import Vectors
from bench.workflows.exporting.package import ModelInfo

Sample = tuple[str | None, np.ndarray]
"""Its file, and its H×W×C values."""
OnSkip = Callable[[str], None]


def samples_in(given: Any, info: ModelInfo, on_skip: OnSkip) -> Iterator[Sample]:
    if info.vectors:
        for names, values in _vectors(given, info.vectors, on_skip):
            check_kind(values, info.vectors)
            yield from zip(names, info.vectors.standardise(as_float32(values))[:, None, None], strict=True)
    else:
        yield from _images(given, info, on_skip)


def stacked(samples: Sequence[np.ndarray], info: ModelInfo) -> torch.Tensor:
    ready = samples if info.vectors else [to_shape(each, info.channels, Resize(info.resize.size)) for each in samples]
    return torch.from_numpy(np.stack(ready))


def _vectors(given: Any, vectors: Vectors, on_skip: OnSkip) -> Iterator[tuple[Sequence[str | None], np.ndarray]]:
    """A missing value is passed on as NaN, which makes its row unknown."""
    if isinstance(given, str | os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes vectors: give a CSV, Parquet or .npz file.")
        for chunk in read_vectors(path, vectors.columns, vectors.identifiers):
            for remark in totals_remarks(path, chunk.totals):
                on_skip(remark)
            yield [f"{printable(path)}:{line}" for line in chunk.lines.tolist()], chunk.values
    elif hasattr(given, "columns"):
        yield [None] * len(given), numbers_in(given.rename(columns=str), vectors.columns)
    elif isinstance(given, list | tuple) and not all(each is None or isinstance(each, Real) for each in given):
        for each in given:
            yield from _vectors(each, vectors, on_skip)
    else:
        yield [None] * len(values := _array(given, vectors)), values


def _array(given: Any, vectors: Vectors) -> np.ndarray:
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


def _images(images: Any, info: ModelInfo, on_skip: OnSkip) -> Iterator[Sample]:
    if isinstance(images, Image.Image):
        yield None, to_rgb(images, info.resize, partial(_note, on_skip, "an image"), info.white_level)
    elif isinstance(images, np.ndarray) and images.ndim < 4:
        channels = {"uint8": ((), (1,), (3,), (4,)), "uint16": ((), (1,))}.get(images.dtype.name, ())
        if images.ndim < 2 or images.shape[2:] not in channels:
            raise BenchError(
                f"an image array must be uint8, H×W or H×W×C, or grey uint16, not {images.dtype} of shape "
                f"{images.shape}. Give several as a list."
            )
        yield from _images(Image.fromarray(images[..., 0] if images.shape[2:] == (1,) else images), info, on_skip)
    elif isinstance(images, str | os.PathLike):
        yield from _read_path(expand_user(Path(images)), info, on_skip)
    elif isinstance(images, Iterable) and not isinstance(images, torch.Tensor | bytes):
        for each in images:
            yield from _images(each, info, on_skip)
    else:
        raise BenchError(f"a {type(images).__name__} is not an image. Give a path, a Pillow image or a uint8 array.")


def _note(on_skip: OnSkip, name: str, note: str) -> None:
    on_skip(f"{note} {name}.")


def _read_path(path: Path, info: ModelInfo, on_skip: OnSkip) -> Iterator[Sample]:
    if not path.exists():
        raise BenchError(f"{printable(path)} does not exist. Give image files, or folders of them.")
    for file in files_under(path) if path.is_dir() else [path]:
        try:
            pixels = read_image(file, info.resize, partial(_note, on_skip, printable(file)), info.white_level)
        except BenchError as cause:
            if file is path:
                raise BenchError(f"{printable(path)} cannot be read ({cause}). Leave it out, or replace it.") from None
            on_skip(f"skipped {printable(file)} ({cause})")
        else:
            yield printable(file), pixels
