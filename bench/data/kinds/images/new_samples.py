"""Reads the images that a user gives an exported model."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from bench.common.errors import BenchError
from bench.common.files import expand_user, printable
from bench.data.image_files import files_under, read_image, to_rgb
from bench.data.kinds import Warn
from bench.data.kinds.images import ImageKind


def images_in(images: Any, kind: ImageKind, warn: Warn) -> Iterator[tuple[str | None, np.ndarray]]:
    if isinstance(images, Image.Image):
        pixels, notes = to_rgb(images, kind, kind.white_level)
        for note in notes:
            warn(f"{note} an image.")
        yield None, pixels
    elif isinstance(images, np.ndarray) and images.ndim < 4:
        channels = {"uint8": ((), (1,), (3,), (4,)), "uint16": ((), (1,))}.get(images.dtype.name, ())
        if images.ndim < 2 or images.shape[2:] not in channels:
            raise BenchError(
                f"an image array must be uint8, H×W or H×W×C, or grey uint16, not {images.dtype} of shape "
                f"{images.shape}. Give several as a list."
            )
        yield from images_in(Image.fromarray(images[..., 0] if images.shape[2:] == (1,) else images), kind, warn)
    elif isinstance(images, str | os.PathLike):
        yield from _read_path(expand_user(Path(images)), kind, warn)
    elif isinstance(images, Iterable) and not isinstance(images, torch.Tensor | bytes):
        for each in images:
            yield from images_in(each, kind, warn)
    else:
        raise BenchError(f"a {type(images).__name__} is not an image. Give a path, a Pillow image or a uint8 array.")


def _read_path(path: Path, kind: ImageKind, warn: Warn) -> Iterator[tuple[str | None, np.ndarray]]:
    if not path.exists():
        raise BenchError(f"{printable(path)} does not exist. Give image files, or folders of them.")
    for file in files_under(path) if path.is_dir() else [path]:
        try:
            pixels, notes = read_image(file, kind, kind.white_level)
        except BenchError as cause:
            if file is path:
                raise BenchError(f"{printable(path)} cannot be read ({cause}). Leave it out, or replace it.") from None
            warn(f"skipped {printable(file)} ({cause})")
        else:
            for note in notes:
                warn(f"{note} {printable(file)}.")
            yield printable(file), pixels
