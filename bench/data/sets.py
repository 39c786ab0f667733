"""Image sets: rows of a bundle, resized once and kept as an array that every worker maps."""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from bench.core.files import read_json, whole_folder, write_json
from bench.core.keys import digest
from bench.data.bundles import Bundle

Shape = tuple[int, int, int]
"""Channels, height and width."""

_LAYOUT = 1


@dataclass(frozen=True)
class ImageSet:
    """The `fingerprint` depends on the pixels and the labels alone."""

    folder: Path
    count: int
    fingerprint: str

    def images(self) -> np.ndarray:
        """uint8, N×H×W×C. Copy-on-write, so processes share the pages and torch accepts the array as writable."""
        return np.load(self.folder / "images.npy", mmap_mode="c")

    def labels(self) -> np.ndarray:
        return np.load(self.folder / "labels.npy")

    def hashes(self) -> np.ndarray:
        """One number for each image, equal where the pixels are."""
        return np.load(self.folder / "hashes.npy")


def prepare(cache: Path, bundle: Bundle, rows: np.ndarray, labels: np.ndarray, shape: Shape) -> ImageSet:
    """The set of the bundle's `rows`, which are ascending, under new `labels`."""
    stat = bundle.path.stat()
    origin = [bundle.path.name, stat.st_size, stat.st_mtime_ns, _sha256(rows.astype("<i8"))]
    return _cached(cache, origin, (to_shape(image, shape) for image in _picked(bundle, rows)), labels, shape, "|u1")


def from_arrays(cache: Path, images: np.ndarray, labels: np.ndarray) -> ImageSet:
    """The set of N×H×W×C `images` as they are: uint8 pixels, or float32 values."""
    shape = images.shape[3], images.shape[1], images.shape[2]
    return _cached(cache, _sha256(images), iter(images), labels, shape, images.dtype.str)


def _cached(
    cache: Path, origin: object, images: Iterator[np.ndarray], labels: np.ndarray, shape: Shape, dtype: str
) -> ImageSet:
    labels = labels.astype("<i8")
    folder = cache / digest(_LAYOUT, origin, _sha256(labels), shape)
    about = read_json(folder / "set.json")
    if about is None or about["sizes"] != _sizes(folder):
        shutil.rmtree(folder, ignore_errors=True)
        with whole_folder(folder, cache) as draft:
            hashes = _write_images(draft / "images.npy", images, (len(labels), *shape[1:], shape[0]), dtype)
            np.save(draft / "hashes.npy", hashes)
            np.save(draft / "labels.npy", labels)
            content = hashlib.sha256(hashes.tobytes() + labels.tobytes()).hexdigest()
            about = {"fingerprint": digest(content, shape), "sizes": _sizes(draft)}
            write_json(draft / "set.json", about)
    return ImageSet(folder, len(labels), about["fingerprint"])


def to_shape(image: np.ndarray, shape: Shape) -> np.ndarray:
    """What every image gets, ID or OOD: the ID set's channels, then a bilinear resize on uint8."""
    channels, height, width = shape
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.shape != ((height, width, 3) if channels == 3 else (height, width)):
        picture = Image.fromarray(image).convert("RGB" if channels == 3 else "L")
        image = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    return image.reshape(height, width, channels)


def _picked(bundle: Bundle, rows: np.ndarray) -> Iterator[np.ndarray]:
    start = 0
    for chunk in bundle.chunks():
        first, last = np.searchsorted(rows, [start, start + len(chunk)])
        yield from chunk[rows[first:last] - start]
        start += len(chunk)


def _write_images(path: Path, images: Iterator[np.ndarray], shape: tuple[int, ...], dtype: str) -> np.ndarray:
    hashes = bytearray()
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for image in images:
            pixels = image.tobytes()
            hashes += hashlib.sha256(pixels).digest()[:8]
            file.write(pixels)
    return np.frombuffer(hashes, "<u8")


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.glob("*.npy")}


def _sha256(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
