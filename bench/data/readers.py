"""The publishers' file formats, read into uint8 images and int64 labels.

A reader is given the files of one split and its name. It never writes to the data folder, which may be read-only.
"""

import gzip
import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.data import splits

Contents = tuple[np.ndarray, np.ndarray, str] | tuple[np.ndarray, np.ndarray, str, np.ndarray]
"""Images (N×H×W or N×H×W×3), their labels, a note for the reports, and perhaps people's votes."""


def damaged(path: Path, cause: str) -> BenchError:
    return BenchError(
        f"{path} is damaged or is not the publisher's ({cause}). "
        "Delete it and run again to download it afresh, or give a folder of bundles with --data."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for what goes wrong inside. Decoders raise all kinds of exception on bad bytes."""
    try:
        yield
    except (BenchError, ImportError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise damaged(path, f"{error.filename} is missing") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise BenchError(
                f"cannot read {path}: {error.strerror}. Check its permissions, and that the temporary folder has space."
            ) from error
        raise damaged(path, str(error) or "not in the expected format") from error


def untar(path: Path, names: Sequence[str], folder: Path) -> list[Path]:
    """Only the members of these names, so the names inside an archive never decide where anything is written."""
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name in names and member.isfile() and (content := archive.extractfile(member)):
                (folder / member.name).parent.mkdir(exist_ok=True)
                (folder / member.name).write_bytes(content.read())
    return [folder / name for name in names]


def read_idx(paths: Sequence[Path], split: str) -> Contents:
    """A file of images and one of labels in MNIST's format, gzipped or not."""
    images = _idx_array(paths[0].read_bytes(), 3)
    with reading(paths[1]):
        return images, _idx_array(paths[1].read_bytes(), 1).reshape(len(images)).astype(np.int64), ""


def read_emnist_letters(paths: Sequence[Path], split: str) -> Contents:
    """The letters are labelled from 1 and stay transposed, since the paper's authors trained on them so."""
    if paths[0].suffix != ".zip":
        return read_idx(paths, split)
    with zipfile.ZipFile(paths[0]) as archive:
        images = _idx_array(archive.read(f"gzip/emnist-letters-{split}-images-idx3-ubyte.gz"), 3)
        labels = _idx_array(archive.read(f"gzip/emnist-letters-{split}-labels-idx1-ubyte.gz"), 1)
    return images, labels.astype(np.int64), ""


def _idx_array(content: bytes, dimensions: int) -> np.ndarray:
    """The header has four bytes for the type, and four for each dimension."""
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    shape = np.frombuffer(content, ">u4", dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_svhn(paths: Sequence[Path], split: str) -> Contents:
    """The file labels the digit 0 as 10."""
    from scipy.io import loadmat

    arrays = loadmat(paths[0])
    return arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel().astype(np.int64) % 10, ""


def read_cifar(kind: str, paths: Sequence[Path], split: str) -> Contents:
    """`kind` names torchvision's class, which unpickles a file only after its MD5 has matched."""
    from torchvision import datasets

    cifar = getattr(datasets, kind)(paths[0].parents[1], train=split == "train")
    return cifar.data, np.array(cifar.targets, dtype=np.int64), ""


def read_cifar10h(paths: Sequence[Path], split: str) -> Contents:
    """CIFAR-10's test split, and after its files that of the votes."""
    images, labels, *_ = read_cifar("CIFAR10", paths, split)
    with reading(paths[-1]):
        return images, labels, "", np.load(paths[-1], allow_pickle=False).reshape(len(labels), 10)


def read_cifar_c(paths: Sequence[Path], split: str) -> Contents:
    """A split such as `fog-3`. A corruption's file has the test split five times, from the lowest severity."""
    severity = int(split.rpartition("-")[2])
    images, labels = (np.split(np.load(path, allow_pickle=False), 5)[severity - 1] for path in paths)
    return images, labels.astype(np.int64), "it is made of all test images, also of any that serve for validation"


def read_notmnist(paths: Sequence[Path], split: str) -> Contents:
    """Folders A to J of PNGs, labelled 0 to 9. The official set has two empty files."""
    with _tree(paths[0]) as (names, read):
        matches = (re.search(r"(?:^|/)([A-J])/[^/]+\.png$", name) for name in names)
        labels = {match.string: ord(match[1]) - ord("A") for match in matches if match}
        return _decode(labels, read, "L", (28, 28))


def read_tinyimagenet(paths: Sequence[Path], split: str) -> Contents:
    """Classes are numbered in the order of their WordNet ids. The real test images have no labels: "test" is `val`."""
    root = "tiny-imagenet-200"
    with _tree(paths[0]) as (names, read):
        classes = {wnid: label for label, wnid in enumerate(sorted(read(f"{root}/wnids.txt").decode().split()))}
        if split == "train":
            matches = (re.fullmatch(rf"{root}/train/([^/]+)/images/[^/]+\.JPEG", name) for name in names)
            labels = {match.string: classes[match[1]] for match in matches if match}
        else:
            rows = map(str.split, read(f"{root}/val/val_annotations.txt").decode().strip().splitlines())
            annotated = {f"{root}/val/images/{file}": classes[wnid] for file, wnid, *_ in rows}
            labels = {name: annotated[name] for name in names if name in annotated}
        return _decode(labels, read, "RGB", (64, 64, 3))


@contextmanager
def _tree(path: Path) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """The sorted names in a zip archive, or in the folder that it unpacks to, and a function that reads one."""

    def visible(names: list[str]) -> list[str]:
        return sorted(name for name in names if not any(part.startswith(".") for part in PurePosixPath(name).parts))

    if path.is_dir():
        names = [file.relative_to(path.parent).as_posix() for file in path.rglob("*")]
        yield visible(names), lambda name: (path.parent / name).read_bytes()
    else:
        with zipfile.ZipFile(path) as archive:
            yield visible(archive.namelist()), archive.read


def _decode(labels: Mapping[str, int], read: Callable[[str], bytes], mode: str, shape: tuple[int, ...]) -> Contents:
    # Filled in place: stacking a list would hold Tiny ImageNet's 1.2 GB twice.
    images = np.empty((len(labels), *shape), dtype=np.uint8)
    kept: list[int] = []
    for name, label in labels.items():
        content = read(name)
        try:
            with Image.open(io.BytesIO(content)) as image:
                pixels = np.asarray(image.convert(mode))
        except (OSError, SyntaxError):  # Pillow reports a broken PNG chunk as a SyntaxError.
            continue
        if pixels.shape != shape:
            raise ValueError(f"{name} is not {shape[1]}×{shape[0]} pixels")
        images[len(kept)] = pixels
        kept.append(label)
    if not kept:
        raise ValueError("it holds no readable image")
    skipped = len(labels) - len(kept)
    note = f"{counted(skipped, 'unreadable file')} skipped" if skipped else ""
    return images[: len(kept)], np.array(kept, dtype=np.int64), note


def read_digits(paths: Sequence[Path], split: str) -> Contents:
    """scikit-learn's 8×8 digits. They have no official split, so a fixed fifth of each class is "test"."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * 255 / 16).astype(np.uint8)
    labels = digits.target.astype(np.int64)
    train, test = splits.train_and_validation(labels)
    chosen = {"train": train, "test": test, "all": np.arange(len(labels))}[split]
    return images[chosen], labels[chosen], ""
