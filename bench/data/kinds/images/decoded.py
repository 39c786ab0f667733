"""A list of image files, decoded once into one cached array."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np

from bench.common import limits
from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.words import counted, some
from bench.data import image_files
from bench.data.deep_images import white_level_of
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, SetCache, Shape, array_digest, to_shape, write_rows

_FILES_AT_ONCE, _ANNOUNCE_FROM = 256, 2000
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Decoded:
    """Row i belongs to `files[i]`. An unreadable file's row is blank."""

    files: Sequence[Path]
    folder: Path
    unreadable: Mapping[int, str]
    """The cause, by row."""
    contents: np.ndarray
    """A hash of each file's bytes, so that the image size does not decide a split."""
    coloured: np.ndarray
    notes: Mapping[str, Sequence[str]]
    """The files that each note is about."""
    white_level: int

    @property
    def skipped(self) -> dict[str, str]:
        return {self.name(row): cause for row, cause in self.unreadable.items()}

    def name(self, row: int) -> str:
        return printable(self.files[row])

    def remarks(self) -> Iterator[str]:
        for note, files in self.notes.items():
            yield f"{note} {counted(len(files), 'file')}: {some(sorted({Path(file).name for file in files}))}."

    def readable(self) -> np.ndarray:
        """In the order of their contents."""
        rows = np.setdiff1d(np.arange(len(self.files)), list(self.unreadable))
        return rows[np.argsort(self.contents[rows], kind="stable")]

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        pixels = np.load(self.folder / "images.npy", mmap_mode="r")
        return (pixels[rows[start : start + _FILES_AT_ONCE]] for start in range(0, len(rows), _FILES_AT_ONCE))

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        pixels = np.load(self.folder / "images.npy", mmap_mode="r")
        images = (to_shape(pixels[row], shape[0], Resize(shape[1])) for row in rows)
        return cache.set_of([self.folder.name, array_digest(rows.astype("<i8"))], images, labels, shape, groups=groups)


def decode(files: Sequence[Path], resize: Resize, cache: SetCache, white_level: int | None = None) -> Decoded:
    """Without a `white_level`, these files decide it together."""
    if len(files) > limits.SAMPLES:
        raise BenchError(f"there are {len(files):,} files; the limit is {limits.SAMPLES:,}. Give a part of them.")

    def fill(draft: Path) -> dict[str, Any]:
        if len(files) >= _ANNOUNCE_FROM:
            cache.say(f"Reading {len(files):,} files, once …")
        contents, coloured = np.zeros(len(files), "<u8"), np.zeros(len(files), bool)
        unreadable, notes = {}, dict[str, list[str]]()
        level = white_level or white_level_of(max(_each(image_files.peak_in, files), default=0))

        def images() -> Iterator[np.ndarray]:
            for row, (pixels, content, cause) in enumerate(_each(partial(_read, resize, level, notes), files)):
                contents[row], coloured[row] = content, (pixels != pixels[..., :1]).any()
                if cause:
                    unreadable[str(row)] = cause
                yield pixels

        write_rows(draft, images(), (len(files), resize.size, resize.size, 3))
        np.save(draft / "contents.npy", contents)
        np.save(draft / "coloured.npy", coloured)
        return {"unreadable": unreadable, "notes": dict(sorted(notes.items())), "white_level": level}

    origin = [image_files.REVISION, versions_of(files), white_level, resize.size, *resize.departures]
    folder, about = cache.folder(origin, fill)
    unreadable = {int(row): cause for row, cause in about["unreadable"].items()}
    contents, coloured = (np.load(folder / f"{name}.npy") for name in ("contents", "coloured"))
    return Decoded(files, folder, unreadable, contents, coloured, about["notes"], about["white_level"])


def _read(resize: Resize, white_level: int, notes: dict[str, list[str]], file: Path) -> tuple[np.ndarray, int, str]:
    try:
        pixels = image_files.read_image(
            file, resize, lambda note: notes.setdefault(note, []).append(printable(file)), white_level
        )
    except BenchError as error:
        return np.zeros((resize.size, resize.size, 3), np.uint8), 0, str(error)
    with file.open("rb") as stream:
        return pixels, int.from_bytes(hashlib.file_digest(stream, "sha256").digest()[:8]), ""


def _each(read: Callable[[Path], _Result], files: Sequence[Path]) -> Iterator[_Result]:
    # The threads' own warning filters overlap, so the outer one is what restores the user's.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(min(8, joblib.cpu_count())) as pool:
        for start in range(0, len(files), _FILES_AT_ONCE):
            yield from pool.map(read, files[start : start + _FILES_AT_ONCE])
