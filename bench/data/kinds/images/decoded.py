"""A list of image files, decoded once into one cached array."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import limits
from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.hashing import short_hash
from bench.common.words import counted, some
from bench.data.deep_images import white_level_of
from bench.data.image_files import FILES_AT_ONCE, REVISION, peak_in, read_each, read_image
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, SetCache, Shape, array_digest, to_shape, write_rows

_ANNOUNCE_FROM = 2000


@dataclass(frozen=True, eq=False)
class Decoded:
    """Row i belongs to `files[i]`. An unreadable file's row is blank."""

    files: Sequence[Path]
    folder: Path
    images: np.ndarray
    contents: np.ndarray
    """A hash of each file's bytes, so that the image size does not decide a split."""
    coloured: np.ndarray
    unreadable: Sequence[tuple[int, str]]
    """Each such row with the cause."""
    notes: Mapping[str, Sequence[str]]
    """The files that each note is about."""
    white_level: int

    @property
    def skipped(self) -> dict[str, str]:
        return {self.name(row): cause for row, cause in self.unreadable}

    def name(self, row: int) -> str:
        return printable(self.files[row])

    def remarks(self) -> Iterator[str]:
        for note, files in sorted(self.notes.items()):
            yield f"{note} {counted(len(files), 'file')}: {some(sorted({Path(file).name for file in files}))}."

    def readable(self) -> np.ndarray:
        """In the order of their contents."""
        rows = np.setdiff1d(np.arange(len(self.files)), [row for row, _ in self.unreadable])
        return rows[np.argsort(self.contents[rows], kind="stable")]

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (self.images[rows[start : start + FILES_AT_ONCE]] for start in range(0, len(rows), FILES_AT_ONCE))

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        images = (to_shape(self.images[row], shape[0], Resize(shape[1])) for row in rows)
        return cache.set_of([self.folder.name, array_digest(rows.astype("<i8"))], images, labels, shape, groups=groups)


def decode(files: Sequence[Path], resize: Resize, cache: SetCache, white_level: int | None = None) -> Decoded:
    """Without a `white_level`, these files decide it together."""
    if len(files) > limits.SAMPLES:
        raise BenchError(f"there are {len(files):,} files; the limit is {limits.SAMPLES:,}. Give a part of them.")

    def fill(draft: Path) -> dict[str, Any]:
        if len(files) >= _ANNOUNCE_FROM:
            cache.say(f"Reading {len(files):,} files, once …")
        contents, coloured = np.zeros(len(files), "<u8"), np.zeros(len(files), bool)
        unreadable, notes = list[tuple[int, str]](), dict[str, list[str]]()

        def read(row: int) -> np.ndarray:
            try:
                pixels, its_notes = read_image(files[row], resize, level)
            except BenchError as cause:
                unreadable.append((row, str(cause)))
                return np.zeros((resize.size, resize.size, 3), np.uint8)
            contents[row] = int.from_bytes(short_hash(files[row].read_bytes()))
            coloured[row] = any((each != each[..., :1]).any() for each in (pixels[::16, ::16], pixels))
            for note in its_notes:
                notes.setdefault(note, []).append(printable(files[row]))
            return pixels

        # The threads' own warning filters overlap, so the outer one is what restores the user's.
        with warnings.catch_warnings(action="ignore"):
            level = white_level or white_level_of(max(read_each(peak_in, files), default=0))
            write_rows(draft, read_each(read, range(len(files))), (len(files), resize.size, resize.size, 3))
        arrays = {"contents": contents, "coloured": coloured}
        return {**arrays, "unreadable": sorted(unreadable), "notes": notes, "white_level": level}

    folder, about = cache.folder([REVISION, versions_of(files), white_level, resize.size, *resize.departures], fill)
    return Decoded(files, folder, **about)
