"""Small data sets in each publisher's format, with the pixels and labels that they must read as."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import zipfile
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from PIL import Image
from scipy.io import savemat

from bench.data.sources import SOURCES
from tests.data.server import Reply


@dataclass(frozen=True)
class Publication:
    name: str
    files: dict[str, bytes]
    splits: dict[str, tuple[np.ndarray, list[int]]]
    pickles: dict[str, bytes] = field(default_factory=dict)
    note: str = ""

    def served_by(self, server):
        """The real source, with the local server as its only mirror and these files' checksums."""
        for name, content in self.files.items():
            server.offer(name, Reply(content))
        origin = {name: (md5(content), [server.url + name]) for name, content in (self.files | self.pickles).items()}
        return replace(SOURCES[self.name], origin=lambda: origin)


def md5(content):
    return hashlib.md5(content).hexdigest()


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, dtype=np.uint8)


def idx(values):
    array = np.asarray(values, dtype=np.uint8)
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def idx_files(prefix, images, labels):
    return {
        f"{prefix}-images-idx3-ubyte.gz": gzip.compress(idx(images)),
        f"{prefix}-labels-idx1-ubyte.gz": gzip.compress(idx(labels)),
    }


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def encoded(pixels, kind):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=100)
    return buffer.getvalue()


def mnist_like(name):
    splits = {"train": (noise(3, 28, 28), [5, 0, 9]), "test": (noise(2, 28, 28), [7, 2])}
    return Publication(name, idx_files("train", *splits["train"]) | idx_files("t10k", *splits["test"]), splits)


def emnist_letters(name):
    splits = {"train": (noise(3, 28, 28), [26, 1, 13]), "test": (noise(2, 28, 28), [1, 2])}
    members = idx_files("gzip/emnist-digits-train", noise(1, 28, 28), [0])
    for split, (images, labels) in splits.items():
        members |= idx_files(f"gzip/emnist-letters-{split}", images, labels)
    return Publication(name, {"gzip.zip": zipped(members)}, splits)


def svhn(name):
    splits = {"train": (noise(4, 32, 32, 3), [1, 0, 9, 0]), "test": (noise(2, 32, 32, 3), [0, 5])}
    files = {}
    for split, (images, labels) in splits.items():
        buffer = io.BytesIO()
        stored = np.array([[label or 10] for label in labels], dtype=np.uint8)
        savemat(buffer, {"X": np.moveaxis(images, 0, -1), "y": stored})
        files[f"{split}_32x32.mat"] = buffer.getvalue()
    return Publication(name, files, splits)


class Python2Pickler(pickle.Pickler):
    """Writes a dtype's flags as integers, as the NumPy did that wrote the official CIFAR files."""

    def reducer_override(self, value):
        if isinstance(value, np.dtype):
            return np.dtype, ("u1", 0, 1), value.__reduce__()[2]
        return NotImplemented


def cifar_batch(images, **labels):
    buffer = io.BytesIO()
    planes = np.moveaxis(images, -1, 1).reshape(len(images), 3072)
    Python2Pickler(buffer, protocol=2).dump({"data": planes, **labels})
    return buffer.getvalue()


def cifar10(name):
    images, labels = noise(10, 32, 32, 3), [6, 9, 9, 4, 1, 1, 2, 7, 8, 3]
    splits = {"train": (images, labels), "test": (noise(2, 32, 32, 3), [3, 8])}
    pickles = {
        f"data_batch_{batch + 1}": cifar_batch(images[2 * batch :][:2], labels=labels[2 * batch :][:2])
        for batch in (3, 0, 4, 2, 1)
    }
    pickles["test_batch"] = cifar_batch(splits["test"][0], labels=splits["test"][1])
    pickles["batches.meta"] = pickle.dumps({"label_names": list("abcdefghij")})
    archive = tarred({f"cifar-10-batches-py/{file}": content for file, content in pickles.items()})
    return Publication(name, {"cifar-10-python.tar.gz": archive}, splits, pickles)


def cifar100(name):
    splits = {"train": (noise(3, 32, 32, 3), [99, 0, 42]), "test": (noise(2, 32, 32, 3), [49, 33])}
    pickles = {
        split: cifar_batch(images, fine_labels=labels, coarse_labels=[19] * len(labels))
        for split, (images, labels) in splits.items()
    }
    pickles["meta"] = pickle.dumps({"fine_label_names": list(map(str, range(100)))})
    archive = tarred({f"cifar-100-python/{file}": content for file, content in pickles.items()})
    return Publication(name, {"cifar-100-python.tar.gz": archive}, splits, pickles)


def notmnist(name):
    images = noise(4, 28, 28)
    members = {
        "notMNIST_small/J/YQ==.png": encoded(images[3], "PNG"),
        "notMNIST_small/A/": b"",
        "notMNIST_small/A/Yg==.png": encoded(images[1], "PNG"),
        "notMNIST_small/A/ZW1wdHk=.png": b"",
        "notMNIST_small/F/ZW1wdHk=.png": b"",
        "notMNIST_small/F/YQ==.png": encoded(images[2], "PNG"),
        "notMNIST_small/A/YQ==.png": encoded(images[0], "PNG"),
        "__MACOSX/notMNIST_small/A/._YQ==.png": b"not an image",
    }
    splits = {"test": (images, [0, 0, 5, 9])}
    return Publication(name, {"notMNIST_small.zip": zipped(members)}, splits, note="2 unreadable files skipped")


def tinyimagenet(name):
    # Flat colours that JPEG keeps exactly. A single number makes a one-channel file.
    def jpeg(colour):
        return encoded(np.full((64, 64, *np.shape(colour)), colour, dtype=np.uint8), "JPEG")

    def flat(*colours):
        return np.stack([np.full((64, 64, 3), colour, dtype=np.uint8) for colour in colours])

    red, blue = (254, 0, 0), (0, 0, 254)
    members = {
        "wnids.txt": b"n09\nn01\nn05\n",
        "train/n09/images/n09_0.JPEG": jpeg(blue),
        "train/n09/n09_boxes.txt": b"n09_0.JPEG\t0\t0\t63\t63\n",
        "train/n01/images/n01_1.JPEG": jpeg(90),
        "train/n01/images/n01_0.JPEG": jpeg(red),
        "train/n05/images/n05_0.JPEG": jpeg(200),
        "val/images/val_1.JPEG": jpeg(red),
        "val/images/val_0.JPEG": jpeg(30),
        "val/val_annotations.txt": b"val_0.JPEG\tn09\t0\t0\t63\t63\nval_1.JPEG\tn05\t0\t0\t63\t63\n",
        "test/images/test_0.JPEG": jpeg(blue),
    }
    archive = zipped({f"tiny-imagenet-200/{file}": content for file, content in members.items()})
    splits = {"train": (flat(red, 90, 200, blue), [0, 0, 1, 2]), "test": (flat(30, red), [2, 1])}
    return Publication(name, {"tiny-imagenet-200.zip": archive}, splits)


BUILDERS = {
    "mnist": mnist_like,
    "kmnist": mnist_like,
    "fashionmnist": mnist_like,
    "emnist_letters": emnist_letters,
    "svhn": svhn,
    "cifar10": cifar10,
    "cifar100": cifar100,
    "notmnist": notmnist,
    "tinyimagenet": tinyimagenet,
}


@cache
def published(name):
    return BUILDERS[name](name)
