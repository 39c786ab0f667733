"""The publishers' data sets: who made them, where they are published, and where they lie in the data folder.

The paths are torchvision's, so a folder that it has filled serves as a data folder.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.common.checksums import file_hash
from bench.data import readers
from bench.data.download import download

Origin = dict[str, tuple[str, Sequence[str]]]
"""Each file's MD5 and URLs, by its name. An unpacked file has no URL."""

CLASS_TITLES = {"cifar10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")}
"""What a source's labels stand for."""


@dataclass(frozen=True)
class Source:
    """A data set in its publisher's own files."""

    name: str
    sizes: Mapping[str, int]
    """The official number of images in each split."""
    credit: str
    """Who made and labelled it, and its licence limits."""
    origin: Callable[[], Origin]
    """A function, since asking torchvision takes seconds and most runs never need to."""
    reader: Callable[[Sequence[Path], str], readers.Contents]
    files: Mapping[str, Sequence[str]]
    """What each split downloads, as paths in the data folder."""
    unpacked: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What serves instead where the downloads are absent. For a tar archive, these are its members."""

    def is_present(self, folder: Path, split: str) -> bool:
        """Whether `read` can do without the network. It checks no content."""
        layouts = (each[split] for each in (self.files, self.unpacked) if split in each)
        return any(_exist(folder, files) for files in layouts)

    def download(self, folder: Path, split: str, say: Callable[[str], None]) -> None:
        """Fetch the files that the split lacks, with a line to `say` for each."""
        for path in (folder / file for file in self.files[split]):
            if not path.exists() and not self.is_present(folder, split):
                say(f"{self.name}: downloading {path.name} to {path.parent}")
                md5, urls = self.origin()[path.name]
                download(urls, path, md5)

    def read(self, folder: Path, split: str) -> readers.Contents:
        """A split that is present, with its images at the publisher's size."""
        # The downloads come first: their checksums prove them whole, which nothing does for an unpacked folder.
        layout = self.files if _exist(folder, self.files[split]) else self.unpacked
        paths, origin = [folder / file for file in layout[split]], self.origin()
        for path in (path for path in paths if path.name in origin):
            with readers.reading(path):
                if (actual := file_hash(path, "md5")) != (expected := origin[path.name][0]):
                    raise readers.damaged(path, f"its MD5 is {actual}, not {expected}")
        with readers.reading(paths[0] if paths else folder), TemporaryDirectory() as scratch:
            if paths and ".tar" in paths[0].suffixes:
                paths[:1] = readers.untar(paths[0], self.unpacked[split], Path(scratch))
            return self.reader(paths, split)


def official_size(name: str, split: str) -> int:
    """It is 0 for a user's own source."""
    return SOURCES[name].sizes.get(split, 0) if name in SOURCES else 0


def _exist(folder: Path, files: Sequence[str]) -> bool:
    return all((folder / file).exists() for file in files)


def _one_file(url: str, md5: str) -> Origin:
    return {url.rpartition("/")[2]: (md5, [url])}


def _as_in_torchvision(kind: str) -> Origin:
    from torchvision import datasets

    official = getattr(datasets, kind)
    if kind == "SVHN":
        return {name: (md5, [url]) for url, name, md5 in official.split_list.values()}
    if kind == "EMNIST":
        return _one_file(official.url, official.md5)
    if issubclass(official, datasets.MNIST):
        return {name: (md5, [mirror + name for mirror in official.mirrors]) for name, md5 in official.resources}
    pickles = [*official.train_list, *official.test_list, (official.meta["filename"], official.meta["md5"])]
    return _one_file(official.url, official.tgz_md5) | {name: (md5, []) for name, md5 in pickles}


def _both_splits(*paths: str) -> dict[str, Sequence[str]]:
    return {"train": paths, "test": paths}


def _idx_pair(prefix: str, suffix: str = "") -> list[str]:
    return [f"{prefix}-images-idx3-ubyte{suffix}", f"{prefix}-labels-idx1-ubyte{suffix}"]


def _mnist_like(kind: str, credit: str) -> Source:
    prefixes = {"train": f"{kind}/raw/train", "test": f"{kind}/raw/t10k"}
    return Source(
        name=kind.lower(),
        sizes={"train": 60_000, "test": 10_000},
        credit=credit,
        origin=partial(_as_in_torchvision, kind),
        reader=readers.read_idx,
        files={split: _idx_pair(prefix, ".gz") for split, prefix in prefixes.items()},
        unpacked={split: _idx_pair(prefix) for split, prefix in prefixes.items()},
    )


def _cifar(kind: str, archive: str, pickles: Sequence[str]) -> Source:
    return Source(
        name=kind.lower(),
        sizes={"train": 50_000, "test": 10_000},
        credit="Krizhevsky, Nair and Hinton",
        origin=partial(_as_in_torchvision, kind),
        reader=partial(readers.read_cifar, kind),
        files=_both_splits(archive),
        unpacked=_both_splits(*pickles),
    )


_CIFAR10_PICKLES = [
    f"cifar-10-batches-py/{name}" for name in (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta")
]
CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression"),
    *("speckle_noise", "gaussian_blur", "spatter", "saturate"),
)


def _cifar_c(classes: int, record: int, md5: str) -> Source:
    """The checksums are those that pytorch-ood records."""
    folder, kinds = f"CIFAR-{classes}-C", {f"{kind}-{level}": kind for kind in CORRUPTIONS for level in range(1, 6)}
    return Source(
        name=f"cifar{classes}c",
        sizes=dict.fromkeys(kinds, 10_000),
        credit="Hendrycks and Dietterich (2019)",
        origin=partial(_one_file, f"https://zenodo.org/record/{record}/files/{folder}.tar", md5),
        reader=readers.read_cifar_c,
        files={split: [f"{folder}.tar"] for split in kinds},
        unpacked={split: [f"{folder}/{kind}.npy", f"{folder}/labels.npy"] for split, kind in kinds.items()},
    )


def _cifar10h_origin() -> Origin:
    url = "https://github.com/jcpeterson/cifar-10h/raw/master/data/cifar10h-counts.npy"
    return _as_in_torchvision("CIFAR10") | _one_file(url, "f1284b6fba48a67d3db69bbafb5685ad")


SOURCES: dict[str, Source] = {
    source.name: source
    for source in (
        _mnist_like("MNIST", "LeCun, Cortes and Burges"),
        _mnist_like("KMNIST", "Clanuwat et al.; CODH, CC BY-SA 4.0"),
        _mnist_like("FashionMNIST", "Xiao, Rasul and Vollgraf; Zalando Research, MIT licence"),
        Source(
            name="emnist_letters",
            sizes={"train": 124_800, "test": 20_800},
            credit="Cohen et al., from NIST Special Database 19",
            origin=partial(_as_in_torchvision, "EMNIST"),
            reader=readers.read_emnist_letters,
            files=_both_splits("EMNIST/raw/gzip.zip"),
            unpacked={split: _idx_pair(f"EMNIST/raw/emnist-letters-{split}") for split in ("train", "test")},
        ),
        Source(
            name="svhn",
            sizes={"train": 73_257, "test": 26_032},
            credit="Netzer et al.; non-commercial use only",
            origin=partial(_as_in_torchvision, "SVHN"),
            reader=readers.read_svhn,
            files={"train": ["train_32x32.mat"], "test": ["test_32x32.mat"]},
        ),
        _cifar("CIFAR10", "cifar-10-python.tar.gz", _CIFAR10_PICKLES),
        _cifar("CIFAR100", "cifar-100-python.tar.gz", [f"cifar-100-python/{n}" for n in ("train", "test", "meta")]),
        _cifar_c(10, 2535967, "56bf5dcef84df0e2308c6dcbcbbd8499"),
        _cifar_c(100, 3555552, "11f0ed0f1191edbf9fa23466ae6021d3"),
        Source(
            name="cifar10h",
            sizes={"test": 10_000},
            credit="Peterson, Battleday, Griffiths and Russakovsky (2019), and the people who voted; CC BY-NC-SA 4.0",
            origin=_cifar10h_origin,
            reader=readers.read_cifar10h,
            files={"test": ["cifar-10-python.tar.gz", "cifar10h-counts.npy"]},
            unpacked={"test": [*_CIFAR10_PICKLES, "cifar10h-counts.npy"]},
        ),
        Source(
            name="notmnist",
            sizes={"test": 18_724},
            credit="Bulatov",
            # The checksum is the one that torch-uncertainty records.
            origin=partial(
                _one_file,
                "https://zenodo.org/record/8274268/files/notMNIST_small.zip",
                "3de91fb69221d9c2d5c57387101ebc6c",
            ),
            reader=readers.read_notmnist,
            files={"test": ["notMNIST_small.zip"]},
            unpacked={"test": ["notMNIST_small"]},
        ),
        Source(
            name="tinyimagenet",
            sizes={"train": 100_000, "test": 10_000},
            credit="Stanford CS231n, from ImageNet; research use only",
            # The checksum is the one that pytorch-ood records.
            origin=partial(
                _one_file, "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"
            ),
            reader=readers.read_tinyimagenet,
            files=_both_splits("tiny-imagenet-200.zip"),
            unpacked=_both_splits("tiny-imagenet-200"),
        ),
        Source(
            name="digits",
            sizes={"train": 1_438, "test": 359, "all": 1_797},
            credit="Alpaydin and Kaynak; the copy that comes with scikit-learn",
            origin=dict,
            reader=readers.read_digits,
            files={"train": [], "test": [], "all": []},
        ),
    )
}
