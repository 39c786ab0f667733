import gzip
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from bench import BenchError, Images
from bench.data.folder import DataFolder
from bench.data.sources import SOURCES
from tests.data.publishers import BUILDERS, encoded, idx, md5, noise, published, tarred, zipped


@pytest.fixture(autouse=True)
def small_cifar(monkeypatch):
    """torchvision takes the small files for the official ones."""
    from torchvision import datasets

    for official in (datasets.CIFAR10, datasets.CIFAR100):
        md5s = {name: md5(content) for name, content in published(official.__name__.lower()).pickles.items()}
        for split in ("train_list", "test_list"):
            monkeypatch.setattr(official, split, [(name, md5s[name]) for name, _ in getattr(official, split)])
        monkeypatch.setitem(official.meta, "md5", md5s[official.meta["filename"]])


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def fetch(publication, server, folder):
    source = publication.served_by(server)
    for split in source.sizes:
        source.download(folder, split, lambda _: None)
    return source


def unpack(folder):
    """Replace each archive with its contents, where torchvision leaves them."""
    for path in files_in(folder):
        if path.name.endswith((".zip", ".tar.gz")):
            with_filter = {"filter": "data"} if path.suffix == ".gz" else {}
            shutil.unpack_archive(path, path.parent, **with_filter)
            path.unlink()
    for path in list(folder.rglob("*-ubyte.gz")):
        raw = next(parent for parent in path.parents if parent.name == "raw")
        (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()


def assert_reads_as_published(source, folder, split):
    publication = published(source.name)
    images, labels, note = source.read(folder, split)
    np.testing.assert_array_equal(images, publication.splits[split][0], strict=True)
    np.testing.assert_array_equal(labels, np.array(publication.splits[split][1], dtype=np.int64), strict=True)
    assert note == publication.note


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "split"), [(name, split) for name in BUILDERS for split in SOURCES[name].sizes])
def test_a_split_downloads_once_and_reads_as_published(server, tmp_path, name, split):
    source, lines = published(name).served_by(server), []
    assert not source.is_present(tmp_path, split)
    for _ in range(2):
        source.download(tmp_path, split, lines.append)
    assert source.is_present(tmp_path, split)
    assert_reads_as_published(source, tmp_path, split)
    assert [path.name for path in files_in(tmp_path)] == server.requests
    assert all(file in line for file, line in zip(server.requests, lines, strict=True))


@pytest.mark.parametrize("name", [name for name in BUILDERS if name != "svhn"])
def test_unpacked_files_serve_without_their_archives(server, tmp_path, name):
    source = fetch(published(name), server, tmp_path)
    unpack(tmp_path)
    server.requests.clear()
    for split in source.sizes:
        assert source.is_present(tmp_path, split)
        source.download(tmp_path, split, pytest.fail)
        assert_reads_as_published(source, tmp_path, split)
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("mnist", "MNIST", {}),
        ("kmnist", "KMNIST", {}),
        ("fashionmnist", "FashionMNIST", {}),
        ("emnist_letters", "EMNIST", {"split": "letters"}),
    ],
)
def test_the_layout_is_torchvisions(server, tmp_path, name, kind, options):
    from torchvision import datasets

    fetch(published(name), server, tmp_path)
    unpack(tmp_path)
    assert getattr(datasets, kind)(tmp_path, **options).targets.tolist() == published(name).splits["train"][1]


@pytest.mark.parametrize("name", BUILDERS)
def test_the_real_origin_has_a_mirror_and_a_checksum_for_every_file(name):
    origin, publication = SOURCES[name].origin(), published(name)
    assert all(re.fullmatch(r"[0-9a-f]{32}", origin[file][0]) for file in publication.files | publication.pickles)
    for file in publication.files:
        assert origin[file][1]
        assert all(re.fullmatch(rf"https?://.+/{file}", url) for url in origin[file][1])


def test_only_the_missing_file_is_downloaded(server, tmp_path):
    source = fetch(published("mnist"), server, tmp_path)
    (tmp_path / "MNIST/raw/t10k-labels-idx1-ubyte.gz").unlink()
    server.requests.clear()
    assert not source.is_present(tmp_path, "test")
    source.download(tmp_path, "test", lambda _: None)
    assert server.requests == ["t10k-labels-idx1-ubyte.gz"]


def test_a_file_put_where_the_error_says_is_used(server, tmp_path):
    publication = published("emnist_letters")
    source = publication.served_by(server)
    server.replies.clear()
    with pytest.raises(BenchError, match="404 Client Error") as caught:
        source.download(tmp_path, "train", lambda _: None)
    Path(re.search(r" at (.+) by hand", str(caught.value))[1]).write_bytes(publication.files["gzip.zip"])
    assert_reads_as_published(source, tmp_path, "train")


@pytest.mark.parametrize("name", BUILDERS)
def test_a_truncated_download_is_named_with_the_fix(server, tmp_path, name):
    source = fetch(published(name), server, tmp_path)
    path = tmp_path / source.files["test"][0]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BenchError, match=rf"{re.escape(str(path))} is damaged.*MD5.*Delete it"):
        source.read(tmp_path, "test")


@pytest.mark.parametrize("name", BUILDERS)
def test_a_file_in_another_format_is_named_even_if_its_checksum_matches(server, tmp_path, name):
    publication = published(name)
    source = fetch(replace(publication, files=dict.fromkeys(publication.files, b"nonsense" * 99)), server, tmp_path)
    with pytest.raises(BenchError, match=rf"{re.escape(str(tmp_path / source.files['test'][0]))} is damaged"):
        source.read(tmp_path, "test")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("t10k-images-idx3-ubyte", b""),
        ("t10k-images-idx3-ubyte", idx(noise(2, 28, 28))[:-1]),
        ("t10k-images-idx3-ubyte", idx([7, 2])),
        ("t10k-labels-idx1-ubyte", idx([7, 2, 1])),
    ],
    ids=["empty", "truncated", "labels for images", "too many labels"],
)
def test_a_damaged_unpacked_idx_file_is_named(server, tmp_path, file, content):
    source = fetch(published("mnist"), server, tmp_path)
    unpack(tmp_path)
    (tmp_path / "MNIST/raw" / file).write_bytes(content)
    with pytest.raises(BenchError, match=f"{file} is damaged"):
        source.read(tmp_path, "test")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"readme.txt": b""}, "no readable image"),
        ({"notMNIST_small/A/a.png": encoded(noise(1, 28), "PNG")}, "a.png is not 28×28"),
    ],
    ids=["none", "another size"],
)
def test_an_archive_of_the_wrong_images_is_refused(server, tmp_path, members, cause):
    source = fetch(replace(published("notmnist"), files={"notMNIST_small.zip": zipped(members)}), server, tmp_path)
    with pytest.raises(BenchError, match=cause):
        source.read(tmp_path, "test")


def test_a_half_unpacked_folder_is_named_with_what_it_lacks(tmp_path):
    (tmp_path / "tiny-imagenet-200").mkdir()
    with pytest.raises(BenchError, match=r"tiny-imagenet-200 is damaged.*wnids\.txt is missing"):
        SOURCES["tinyimagenet"].read(tmp_path, "train")


class Tripwire:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("unpacked", [False, True], ids=["archive", "unpacked"])
@pytest.mark.parametrize("file", ["test", "meta"])
def test_a_cifar_pickle_with_another_checksum_is_never_loaded(server, tmp_path, file, unpacked):
    publication = published("cifar100")
    pickles = publication.pickles | {file: pickle.dumps(Tripwire(tmp_path / "loaded"))}
    archive = tarred({f"cifar-100-python/{name}": content for name, content in pickles.items()})
    source = fetch(replace(publication, files={"cifar-100-python.tar.gz": archive}), server, tmp_path)
    if unpacked:
        unpack(tmp_path)
    with pytest.raises(BenchError, match=r"cifar-100-python.* is damaged"):
        source.read(tmp_path, "test")
    assert not (tmp_path / "loaded").exists()


def test_names_in_an_archive_cannot_write_outside_it(server, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    publication = published("cifar100")
    members = {f"cifar-100-python/{name}": content for name, content in publication.pickles.items()}
    archive = tarred(members | {"../test": b"", str(tmp_path / "absolute"): b""})
    source = fetch(replace(publication, files={"cifar-100-python.tar.gz": archive}), server, tmp_path / "data")
    assert_reads_as_published(source, tmp_path / "data", "test")
    assert files_in(tmp_path) == [tmp_path / "data/cifar-100-python.tar.gz"]


def test_a_split_that_the_publisher_lacks_is_absent_and_cannot_be_fetched(server, tmp_path):
    source = fetch(published("notmnist"), server, tmp_path)
    assert not source.is_present(tmp_path, "train")
    with pytest.raises(BenchError, match=r"notmnist_train\.npz"):
        DataFolder(tmp_path).local_split(Images("notmnist", "train"), ood_only=False)


def test_digits_are_always_present_and_span_the_bytes(tmp_path):
    source, original = SOURCES["digits"], load_digits()
    assert source.is_present(tmp_path / "nowhere", "all")
    source.download(tmp_path / "nowhere", "all", pytest.fail)
    images, labels, note = source.read(tmp_path / "nowhere", "all")
    assert (images.dtype, labels.dtype, note) == (np.uint8, np.int64, "")
    assert labels.tolist() == original.target.tolist()
    for level, byte in {0: 0, 1: 16, 8: 128, 16: 255}.items():
        assert set(images[original.images == level]) == {byte}


def test_digits_divide_each_class_80_to_20(tmp_path):
    source = SOURCES["digits"]
    parts = {split: source.read(tmp_path, split)[:2] for split in source.sizes}
    samples = {split: list(zip(map(bytes, images), labels, strict=True)) for split, (images, labels) in parts.items()}
    assert {split: len(each) for split, each in samples.items()} == source.sizes
    assert sorted(samples["train"] + samples["test"]) == sorted(samples["all"])
    np.testing.assert_allclose(np.bincount(parts["test"][1]), np.bincount(parts["all"][1]) / 5, atol=0.5)
    np.testing.assert_array_equal(source.read(tmp_path, "test")[0], parts["test"][0])


def test_looking_for_files_imports_nothing_heavy(tmp_path):
    script = (
        "import pathlib, sys; from bench.data.sources import SOURCES;"
        "[source.is_present(pathlib.Path(sys.argv[1]), 'test') for source in SOURCES.values()];"
        "print(*{'torch', 'torchvision', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2])
    assert not output.strip()
