"""Sets of samples. Each is prepared once, and kept as an array that every worker maps."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from PIL import Image

from bench.common.checksums import altered, checksums, read_checked, write_checked
from bench.common.errors import BenchError
from bench.common.files import atomic_folder, locked
from bench.common.hashing import digest, short_hash
from bench.data.encoding import Encoding
from bench.data.resizing import Resize

Shape = tuple[int, int, int]
"""Channels, height and width."""

_LAYOUT = 2


class SampleArray(Protocol):
    """Samples that are indexed by rows: an array, or files that are decoded on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class SomeSamples:
    """Those `rows` of `whole`, read only on demand."""

    whole: SampleArray
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.whole.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        return self.whole[self.rows[rows]]


@dataclass(frozen=True)
class NoSamples:
    """Those of a set that cannot be had. Whatever asks for one is refused with the `reason`."""

    shape: tuple[int, ...]
    reason: str
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.uint8))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        raise BenchError(self.reason)


@dataclass(frozen=True)
class SampleSet:
    """The `fingerprint` depends on the samples and the labels alone."""

    folder: Path
    count: int
    fingerprint: str
    kind: str = field(default="images", kw_only=True)
    """The name of its kind of input."""
    encoding: Encoding | None = field(default=None, kw_only=True, repr=False, compare=False)
    """What widens each batch for a network."""

    is_live: ClassVar[bool] = False
    """Whether its samples come from the user's own loader, which is asked for none that a method does not read."""

    @property
    def is_streamed(self) -> bool:
        """Whether it may be too large to be held as one array."""
        return False

    def encoded_by(self, encoding: Encoding | None) -> "SampleSet":
        return (
            replace(self, encoding=encoding, fingerprint=digest(self.fingerprint, asdict(encoding)))
            if encoding
            else self
        )

    def samples(self) -> SampleArray:
        """Copy-on-write, so processes share the pages and torch accepts the array as writable."""
        return np.load(self.folder / "images.npy", mmap_mode="c")

    def labels(self) -> np.ndarray:
        return np.load(self.folder / "labels.npy")

    def extras(self) -> dict[str, np.ndarray]:
        """Those fields of `Predictions` that it has, and that no model decides."""
        files = (self.folder / f"{name}.npy" for name in ("votes", "groups", "out_of_range"))
        return {file.stem: np.load(file) for file in files if file.exists()}

    def hashes(self) -> np.ndarray:
        """One number for each sample, equal where their values are."""
        return np.load(self.folder / "hashes.npy")


@dataclass(frozen=True)
class GeneratedSet:
    """A set that a job writes to the run folder."""

    address: str
    count: int
    kind: str
    encoding: Encoding | None = field(default=None, repr=False, compare=False)

    @property
    def fingerprint(self) -> str:
        return self.address


@dataclass(frozen=True)
class SetPart:
    """Some `rows` of a set, under a `name` that says which."""

    whole: "AnySet"
    name: str
    rows: np.ndarray = field(repr=False, compare=False)

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def fingerprint(self) -> str:
        return f"{self.whole.fingerprint}, {self.name}"


AnySet = SampleSet | GeneratedSet | SetPart


@dataclass(frozen=True)
class SetCache:
    """Folders that are made once from the user's data, and again if a checksum finds them damaged."""

    path: Path
    say: Callable[[str], None] = print

    def folder(self, origin: object, fill: Callable[[Path], dict[str, Any]]) -> tuple[Path, dict[str, Any]]:
        """The folder for `origin`, and what `fill` returned when it was made: arrays, and values that JSON can hold.

        Each array is a file of its name there. `fill` may also stream such a file into the folder that it is given.
        """
        folder = self.path / digest(_LAYOUT, origin)
        if (about := _if_intact(folder)) is None:
            about = self._make(folder, fill)
        return folder, about | {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")}

    def _make(self, folder: Path, fill: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
        with locked(self.path, wait=self.say):
            if (about := _if_intact(folder)) is not None:
                return about
            if folder.exists():
                self.say(f"warning: the resized copy {folder} is damaged, and is made again.")
            for stale in (folder, *self.path.glob("*.partial")):
                shutil.rmtree(stale, ignore_errors=True)
            with atomic_folder(folder, self.path) as draft:
                about = fill(draft)
                for name in [name for name, each in about.items() if isinstance(each, np.ndarray)]:
                    np.save(draft / f"{name}.npy", about.pop(name))
                write_checked(draft / "set.json", about | {"files": checksums(draft)})
        return about

    def set_of(
        self,
        origin: object,
        images: Iterable[np.ndarray],
        labels: np.ndarray,
        shape: Shape,
        dtype: str = "|u1",
        **extras: np.ndarray | None,
    ) -> SampleSet:
        """`origin` must change whenever `images` do, since they are read only the first time."""
        labels, given = labels.astype("<i8"), {name: each for name, each in extras.items() if each is not None}

        def fill(draft: Path) -> dict[str, Any]:
            hashes = write_rows(draft, images, (len(labels), *shape[1:], shape[0]), dtype)
            arrays = {"hashes": hashes, "labels": labels, **given}
            content = hashlib.sha256(b"".join(each.tobytes() for each in arrays.values()))
            return {**arrays, "fingerprint": digest(content.hexdigest(), shape)}

        folder, about = self.folder([origin, array_digest(labels), shape, *map(array_digest, given.values())], fill)
        return SampleSet(folder, len(labels), about["fingerprint"])


def from_arrays(cache: SetCache, samples: np.ndarray, labels: np.ndarray, kind: str = "images") -> SampleSet:
    """The set of N×H×W×C `samples` as they are."""
    shape = samples.shape[3], samples.shape[1], samples.shape[2]
    return replace(cache.set_of(array_digest(samples), iter(samples), labels, shape, samples.dtype.str), kind=kind)


def to_shape(image: np.ndarray, channels: int, resize: Resize) -> np.ndarray:
    """What every image gets, ID or OOD: the ID set's channels, then the resize on uint8."""
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    square = (resize.size, resize.size)
    if image.shape != ((*square, 3) if channels == 3 else square) or resize.crop not in (None, 1):
        image = np.asarray(resize(Image.fromarray(image).convert("RGB" if channels == 3 else "L")))
    return image.reshape(*square, channels)


def write_rows(folder: Path, images: Iterable[np.ndarray], shape: tuple[int, ...], dtype: str = "|u1") -> np.ndarray:
    """Streams the images into `images.npy`, and returns their hashes."""
    hashes = bytearray()
    with (folder / "images.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for image in images:
            pixels = image.tobytes()
            hashes += short_hash(pixels)
            file.write(pixels)
    return np.frombuffer(hashes, "<u8")


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _if_intact(folder: Path) -> dict[str, Any] | None:
    about = read_checked(folder / "set.json")
    return about if about and not altered(folder, about.pop("files")) else None
