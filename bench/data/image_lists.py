"""OpenOOD's image lists, and the sets that are made from them."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.files import read_text
from bench.common.hashing import digest, short_hash
from bench.data.image_files import opened, read_each
from bench.data.resizing import Resize
from bench.data.sets import NoSamples, SampleArray, SampleSet, SetCache, array_digest

# Larger images stay in their files: ImageNet as one array would take 190 GB.
_LARGEST_STORED = 64
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
Square = Callable[[Image.Image], Image.Image]


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Files that are indexed like an array, and decoded in parallel each time."""

    root: Path
    names: np.ndarray
    resize: Resize
    in_threads: bool = True
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.resize.size, self.resize.size, 3

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.stack(list(self.each(self.names[rows])))

    def read(self, names: Iterable[bytes], squares: Sequence[Square]) -> np.ndarray:
        """Each whole picture is made square by its own function."""
        return np.stack(list(self._map(lambda each: self._read(*each), list(zip(names, squares, strict=True)))))

    def each(self, names: Any) -> Iterator[np.ndarray]:
        return self._map(partial(self._read, square=self.resize), names)

    def _map(self, read: Callable[[Any], np.ndarray], files: Sequence[Any]) -> Iterator[np.ndarray]:
        return read_each(read, files) if self.in_threads else map(read, files)

    def _read(self, name: bytes, square: Square) -> np.ndarray:
        """As OpenOOD reads it, without the turning and flattening that users' photos get."""
        path = self.root / os.fsdecode(name)
        try:
            return np.asarray(square(_in_rgb(_as_far_as_it_goes(path.read_bytes()))))
        except UnidentifiedImageError:
            raise BenchError(f"{path} is not an image. Delete it to download it again, or restore it.") from None
        except (OSError, SyntaxError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BenchError(f"{path} cannot be read ({cause}). Restore it, or remove it from its list.") from None


def _in_rgb(picture: Image.Image) -> Image.Image:
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _as_far_as_it_goes(content: bytes) -> Image.Image:
    """The pixels that Pillow gives under `LOAD_TRUNCATED_IMAGES`, which OpenOOD sets.

    That switch holds for the whole process, and would hide the damage of users' own files too.
    """
    picture = opened(io.BytesIO(content + _JPEG_END if content.startswith(_JPEG_START) else content))
    try:
        picture.load()
    except OSError:
        picture.tile = []
    return picture


@dataclass(frozen=True)
class StreamedSet(SampleSet):
    """Its folder has the files' names. Their bytes stand for the pixels in its fingerprint."""

    root: Path
    resize: Resize

    @property
    def is_streamed(self) -> bool:
        return True

    def samples(self) -> SampleArray:
        return ImageFiles(self.root, np.load(self.folder / "names.npy", mmap_mode="r"), self.resize)


@dataclass(frozen=True)
class AbsentSet(SampleSet):
    """A listed set whose files are missing. It has its labels, and whatever asks for its pixels is refused."""

    size: int
    reason: str
    """The cause and the fix."""

    def samples(self) -> SampleArray:
        return NoSamples((self.count, self.size, self.size, 3), self.reason)

    def hashes(self) -> np.ndarray:
        return np.zeros(0, "<u8")


@dataclass(frozen=True, eq=False)
class ImageList:
    """Lines of a path under `root`, a space, and a label."""

    path: Path
    root: Path
    names: np.ndarray
    labels: np.ndarray
    channels = 3

    @property
    def has_first_image(self) -> bool:
        return (self.root / os.fsdecode(self.names[0])).is_file()

    def missing(self) -> Iterator[str]:
        """The names that have no file. Listing each folder once is much faster than asking for each file."""
        present: dict[str, set[str]] = {}
        for name in map(os.fsdecode, self.names):
            folder, _, file = name.rpartition("/")
            if folder not in present:
                present[folder] = set()
                with suppress(OSError), os.scandir(self.root / folder) as files:
                    present[folder] = {each.name for each in files}
            if file not in present[folder] and not (self.root / name).is_file():
                yield name

    def without_files(self, cache: SetCache, labels: np.ndarray, size: int, reason: str) -> AbsentSet:
        origin = ["absent", array_digest(labels.astype("<i8"))]
        folder, _ = cache.folder(origin, lambda _: {"labels": labels})
        return AbsentSet(folder, len(labels), digest(origin), size, reason)

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, resize: Resize, *, hash_pixels: bool = False
    ) -> SampleSet:
        """A streamed set needs `hash_pixels` to be compared with a stored one. That decodes its files once."""
        names, size = self.names[rows], resize.size
        paths, files = [self.root / os.fsdecode(name) for name in names], ImageFiles(self.root, names, resize)
        resizing, versions = [size, *resize.departures], versions_of(paths)
        if size <= _LARGEST_STORED:
            return cache.set_of([array_digest(names), *resizing, versions], files.each(names), labels, (3, size, size))

        def fill(_: Path) -> dict[str, Any]:
            of_files = b"".join(read_each(lambda path: short_hash(path.read_bytes()), paths))
            hashes = b"".join(short_hash(image.tobytes()) for image in files.each(names)) if hash_pixels else of_files
            arrays = {"names": names, "labels": labels, "hashes": np.frombuffer(hashes, "<u8")}
            return {**arrays, "content": hashlib.sha256(of_files).hexdigest()}

        labelled = array_digest(labels.astype("<i8"))
        folder, about = cache.folder([versions, labelled, resizing if hash_pixels else None], fill)
        return StreamedSet(folder, len(names), digest(about["content"], resizing, labelled), self.root, resize)


def read_list(path: Path, root: Path) -> ImageList:
    return ImageList(path, root, *_parsed(path, short_hash(path.read_bytes())))


@lru_cache(maxsize=32)
def _parsed(path: Path, _content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """One command looks at a list several times, and ImageNet's has over a million lines."""
    lines = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := re.fullmatch(r"(.+?)\s+(-?\d{1,9})", line.strip()):
            lines.append((os.fsencode(match[1].replace("\\", "/")), int(match[2])))
        elif line.strip():
            raise BenchError(f"{path}, line {number} is not a path and a label, as in `cifar10/test/cat/1.png 3`.")
    if not lines:
        raise BenchError(f"{path} lists no image. Delete it to download it again, or restore it.")
    names, labels = zip(*lines, strict=True)
    return np.array(names), np.array(labels, np.int64)
