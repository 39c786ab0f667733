"""OpenOOD's image lists, and the sets that are made from them."""

import hashlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from bench.common.errors import BenchError
from bench.common.files import read_text
from bench.common.hashing import digest
from bench.common.parallel import WORKERS
from bench.data.image_files import opened
from bench.data.own.decoded import versions_of
from bench.data.resizing import Resize
from bench.data.sets import ImageSet, Pixels, SetCache, array_digest

# Larger images stay in their files: ImageNet as one array would take 190 GB.
_LARGEST_STORED = 64
_FILES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Files that are indexed like an array, and decoded in parallel each time."""

    root: Path
    names: np.ndarray
    resize: Resize
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.resize.size, self.resize.size, 3

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Any) -> np.ndarray:
        with ThreadPoolExecutor(min(8, joblib.cpu_count())) as pool:
            return np.stack(list(pool.map(self._read, self.names[rows])))

    def in_order(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), _FILES_AT_ONCE):
            yield from self[start : start + _FILES_AT_ONCE]

    def _read(self, name: bytes) -> np.ndarray:
        """As OpenOOD reads it, without the turning and flattening that users' photos get."""
        path = self.root / os.fsdecode(name)
        try:
            with opened(path) as picture:
                return np.asarray(self.resize(picture.convert("RGB")))
        except (OSError, SyntaxError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BenchError(f"{path} cannot be read ({cause}). Restore it, or remove it from its list.") from None


@dataclass(frozen=True)
class StreamedSet(ImageSet):
    """Its folder has the files' names. Their bytes stand for the pixels in its fingerprint."""

    root: Path
    resize: Resize

    def images(self) -> Pixels:
        return ImageFiles(self.root, np.load(self.folder / "names.npy", mmap_mode="r"), self.resize)


@dataclass(frozen=True, eq=False)
class ImageList:
    """Lines of a path under `root`, a space, and a label."""

    path: Path
    root: Path
    names: np.ndarray
    labels: np.ndarray
    channels = 3

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, resize: Resize, *, hash_pixels: bool = False
    ) -> ImageSet:
        """A streamed set needs `hash_pixels` to be compared with a stored one. That decodes its files once."""
        names, size = self.names[rows], resize.size
        paths, files = [self.root / os.fsdecode(name) for name in names], ImageFiles(self.root, names, resize)
        resizing, versions = [size, *resize.departures], versions_of(paths)
        if size <= _LARGEST_STORED:
            return cache.set_of([array_digest(names), *resizing, versions], files.in_order(), labels, (3, size, size))

        def fill(draft: Path) -> dict[str, Any]:
            with ThreadPoolExecutor(WORKERS) as pool:
                parts = (paths[start : start + _FILES_AT_ONCE] for start in range(0, len(paths), _FILES_AT_ONCE))
                of_files = b"".join(each for part in parts for each in pool.map(self._file_hash, part))
            hashes = b"".join(_hash(image.tobytes()) for image in files.in_order()) if hash_pixels else of_files
            for name, array in {"names": names, "labels": labels, "hashes": np.frombuffer(hashes, "<u8")}.items():
                np.save(draft / f"{name}.npy", array)
            return {"content": hashlib.sha256(of_files).hexdigest()}

        labelled = array_digest(labels.astype("<i8"))
        folder, about = cache.folder([versions, labelled, resizing if hash_pixels else None], fill)
        return StreamedSet(folder, len(names), digest(about["content"], resizing, labelled), self.root, resize)

    def _file_hash(self, path: Path) -> bytes:
        try:
            return _hash(path.read_bytes())
        except OSError as error:
            fault = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
            raise BenchError(f"{self.path} lists {path}, which {fault}. Restore it, or remove that line.") from None


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:8]


def entries(path: Path) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := re.fullmatch(r"(.+?)\s+(-?\d{1,9})", line.strip()):
            yield match[1].replace("\\", "/"), int(match[2])
        elif line.strip():
            raise BenchError(f"{path}, line {number} is not a path and a label, as in `cifar10/test/cat/1.png 3`.")


def read_list(path: Path, root: Path) -> ImageList:
    names, labels = zip(*entries(path), strict=True)
    return ImageList(path, root, np.array(list(map(os.fsencode, names))), np.array(labels, np.int64))
