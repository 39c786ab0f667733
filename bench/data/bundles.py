"""Data bundles: `<name>_<split>.npz` with `images`, `labels`, and optionally `votes`, `note` and `format`."""

import itertools
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.files import atomic_file
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, SetCache, array_digest, to_shape

FORMAT = 1
_CHUNK_BYTES = 1 << 24
NPZ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError)
Header = tuple[tuple[int, ...], bool, np.dtype]
"""An array's shape, whether it is stored column-major, and its type."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """An opened bundle. Its images stay on disk until they are streamed."""

    path: Path
    shape: tuple[int, ...]
    """With the channels last, however they are stored."""
    labels: np.ndarray
    """Integers, or the classes' names."""
    note: str

    @property
    def channels(self) -> int:
        return self.shape[3] if len(self.shape) == 4 else 1

    def votes(self) -> np.ndarray | None:
        """N×K counts of people's votes, with a column for each label from 0."""
        with _reading(self.path), np.load(self.path, allow_pickle=False) as arrays:
            votes = arrays.get("votes")
        if votes is None:
            return None
        are_counts = votes.dtype.kind in "iuf" and votes.ndim == 2 and (votes >= 0).all() and (votes.sum(1) > 0).all()
        is_numbered = self.labels.dtype.kind == "i"
        if not (are_counts and is_numbered and len(votes) == len(self.labels) and votes.shape[1] > self.labels.max()):
            raise BenchError(
                f"{self.path}: `votes` must be N×K counts, with a column for each label from 0 and a vote in each row."
            )
        return votes.astype("<f8")

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, channels: int, resize: Resize, **extras: Any
    ) -> SampleSet:
        """The set of its `rows`, which are ascending, under new `labels`."""
        stat = self.path.stat()
        origin = [self.path.name, stat.st_size, stat.st_mtime_ns, array_digest(rows.astype("<i8")), *resize.departures]
        stored = itertools.chain.from_iterable(map(self._eight_bits, self._chunks(_CHUNK_BYTES)))
        chosen = itertools.compress(stored, np.isin(np.arange(self.shape[0]), rows))
        images = (to_shape(image, channels, resize) for image in chosen)
        return cache.set_of(origin, images, labels, (channels, resize.size, resize.size), **extras)

    @cached_property
    def is_dim(self) -> bool:
        """Whether its white is 255 times lower than its type's, as in black-and-white images of 0 and 1."""
        return all(each.max() <= 1.001 * _usual_white(each) / 255 for each in self._chunks(1 << 16))

    def _chunks(self, size: int) -> Iterator[np.ndarray]:
        """The images in order, about `size` bytes at a time."""
        with _reading(self.path), zipfile.ZipFile(self.path) as archive, archive.open("images.npy") as file:
            shape, column_major, dtype = _header(file)
            image_bytes = math.prod(shape[1:]) * dtype.itemsize
            step = shape[0] if column_major else max(1, size // image_bytes)
            for start in range(0, shape[0], step):
                count = min(step, shape[0] - start)
                values = np.frombuffer(file.read(count * image_bytes), dtype)
                images = values.reshape(count, *shape[1:], order="F" if column_major else "C")
                yield images if shape == self.shape else images.transpose(0, 2, 3, 1)

    def _eight_bits(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and not self.is_dim:
            return values
        white = _usual_white(values)
        if not 0 <= values.min() <= values.max() <= white:
            raise _not_a_bundle(self.path, f"its {values.dtype} images go from {values.min():g} to {values.max():g}")
        return (values * np.float32(255 / white * (255 if self.is_dim else 1))).round().astype(np.uint8)


def _usual_white(values: np.ndarray) -> int:
    return 255 if values.dtype.kind in "iu" else 1


def bundle_path(folder: Path, source: str, split: str) -> Path:
    return folder / f"{source}_{split}.npz"


def open_bundle(path: Path) -> Bundle:
    with _reading(path):
        headers = _checked_headers(path)
        with np.load(path, allow_pickle=False) as arrays:
            if int(arrays.get("format", FORMAT)) > FORMAT:
                raise BenchError(f"{path} has bundle format {arrays['format']}, newer than {FORMAT}. Upgrade bench.")
            if not {"images", "labels"} <= set(headers):
                raise _not_a_bundle(path, f"it holds {', '.join(arrays) or 'nothing'}")
            if headers["labels"][2].hasobject:
                raise _not_a_bundle(path, "its labels are Python objects; use integers, as from `labels.astype(int)`")
            labels, note = arrays["labels"], str(arrays.get("note", ""))
    shape, _, dtype = headers["images"]
    if len(shape) == 4 and shape[1] in (1, 3) and shape[3] not in (1, 3):
        shape = (shape[0], *shape[2:], shape[1])
    if dtype.kind not in "biuf" or len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
        raise _not_a_bundle(path, f"its images are {dtype} of shape {shape}")
    whole = labels.dtype.kind in "biu" or (labels.dtype.kind == "f" and not (labels % 1).any())
    if not (whole or labels.dtype.kind in "SU") or labels.shape not in (shape[:1], (shape[0], 1)):
        raise _not_a_bundle(path, f"its labels are {labels.dtype} of shape {labels.shape}, for {shape[0]} images")
    try:
        labels = labels.astype(np.int64)
    except (ValueError, OverflowError):
        labels = np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    return Bundle(path, shape, labels.ravel(), note)


def write_bundle(
    path: Path, images: np.ndarray, labels: np.ndarray, note: str = "", votes: np.ndarray | None = None
) -> None:
    with atomic_file(path) as draft, draft.open("wb") as file:
        optional: dict[str, Any] = {} if votes is None else {"votes": votes}
        np.savez(file, images=np.ascontiguousarray(images), labels=labels, note=note, format=FORMAT, **optional)


def _checked_headers(path: Path) -> dict[str, Header]:
    most = {"images": limits.BUNDLE_BYTES, "labels": 8 * limits.BUNDLE_IMAGES, "note": 1 << 16, "format": 64}
    most["votes"] = 16 * most["labels"]
    headers = array_headers(path, most)
    for name, (shape, _, dtype) in headers.items():
        if (size := math.prod(shape) * dtype.itemsize) > (limit := most[name.lower()]):
            raise BenchError(f"{path}: `{name}` unpacks to {size:,} bytes; the limit is {limit:,}. Make it smaller.")
        if name == "images" and math.prod(shape[1:3]) > limits.IMAGE_PIXELS:
            raise BenchError(
                f"{path}: its images are over the limit of {limits.IMAGE_PIXELS:,} pixels. Scale them down."
            )
    return headers


def array_headers(path: Path, names: Collection[str]) -> dict[str, Header]:
    """Those of an .npz file's arrays of these `names`, in any case. A small file can claim any size."""
    with zipfile.ZipFile(path) as archive:
        # Of `x` and `x.npy`, NumPy reads the first, so that one wins here too.
        members = {member.removesuffix(".npy"): member for member in sorted(archive.namelist(), reverse=True)}
        return {name: _header(archive.open(member)) for name, member in members.items() if name.lower() in names}


def _header(file: IO[bytes]) -> Header:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(file)


def _not_a_bundle(path: Path, cause: str) -> BenchError:
    return BenchError(
        f"{path} is not a data bundle: {cause}. Save it with numpy.savez, with `images` "
        "(uint8, or floats from 0 to 1; N×H×W or N×H×W×3) and `labels` (N integers)."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except NPZ_ERRORS as error:
        raise BenchError(f"{path} cannot be read ({error}). Replace it, or delete it to have it made again.") from None
