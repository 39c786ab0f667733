"""Completing OpenOOD's data folder from its archives, whatever state it was left in."""

import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bench import BenchError
from bench.data import openood
from bench.data.folder import DataFolder
from bench.data.pairs import downloads_for, load_pair
from bench.plugins.registry import Registry
from tests.data.openood_folder import miniature
from tests.data.server import Reply
from tests.support import write

LISTS, SVHN = Path("data/benchmark_imglist"), Path("data/images_classic/svhn")
LAST = SVHN / "test/photo 5.jpg"
MIB = 1 << 20


@pytest.fixture(autouse=True)
def archives(drive):
    """The server offers the folder `theirs`, packed as OpenOOD packs it."""
    miniature("openood-cifar10", "theirs")
    packed = {}
    for folder in [Path("theirs/benchmark_imglist"), *Path("theirs/images_classic").iterdir()]:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for file in sorted(folder.rglob("*.*")):
                archive.write(file, file.relative_to(folder.parent if "imglist" in folder.name else folder))
        packed[folder.name] = content.getvalue()
        drive.offer(openood._ARCHIVES[folder.name], Reply(content.getvalue()))
    return packed


@pytest.fixture
def whole():
    shutil.copytree("theirs", "data")


def load():
    return load_pair(Registry().pairs["openood-cifar10"].plugin, DataFolder.at(Path("data")))


def files_in(root):
    files = (file for folder in ("benchmark_imglist", "images_classic") for file in Path(root, folder).rglob("*"))
    return {
        file.relative_to(root).as_posix(): file.read_bytes()
        for file in files
        if file.is_file() and not file.name.endswith(".contents.json")
    }


def downloaded(drive):
    return [name for asked in drive.requests for name, key in openood._ARCHIVES.items() if key == asked]


def cut(file, size):
    file.write_bytes(file.read_bytes()[:size])


@pytest.mark.parametrize("empty", [[], [LISTS, SVHN, SVHN.with_name("cifar10")]], ids=["nothing", "empty folders"])
def test_each_missing_archive_is_downloaded_once(drive, archives, empty):
    for folder in empty:
        folder.mkdir(parents=True)
    load()
    load()
    assert files_in("data") == files_in("theirs")
    assert sorted(downloaded(drive)) == sorted(archives)


@pytest.mark.parametrize("reply", [Reply(status=404), Reply(b"<html>Too many users</html>")], ids=["dead", "page"])
def test_a_failed_download_leaves_nothing_in_the_way_of_the_next(drive, archives, reply):
    url = drive.offer(openood._ARCHIVES[LISTS.name], reply)
    with pytest.raises(BenchError, match=rf"could not download benchmark_imglist.*{url} as .*imglist\.zip"):
        load()
    assert not list(Path("data").glob("*benchmark_imglist*"))
    drive.offer(openood._ARCHIVES[LISTS.name], Reply(archives[LISTS.name]))
    load()
    assert files_in("data") == files_in("theirs")


def test_a_half_unpacked_folder_is_completed_and_the_users_files_are_kept(drive, whole):
    LAST.unlink()
    cut(SVHN / "test/photo 4.jpg", 900)
    (LISTS / "cifar10/val_tin.txt").unlink()
    own = {
        "images_classic/svhn/notes.txt": b"mine",
        "images_classic/svhn/svhn.zipk2x9.part": b"PK",
        "images_classic/svhn/test/photo 1.jpg": (SVHN / "test/photo 0.jpg").read_bytes(),
        "benchmark_imglist/cifar10/test_mnist.txt": b"mnist/test/photo 0.jpg -1\n",
    }
    for name, content in own.items():
        Path("data", name).write_bytes(content)
    pair = Registry().pairs["openood-cifar10"].plugin
    assert downloads_for(pair, DataFolder.at(Path("data"))) == ["cifar10/val_tin", "cifar10/test_svhn"]
    load()
    assert files_in("data") == files_in("theirs") | own
    assert downloaded(drive) == ["benchmark_imglist", "svhn"]


def test_the_archives_that_openoods_script_left_complete_a_file_that_was_cut_short(drive, archives, whole):
    (SVHN / "svhn.zip").write_bytes(archives["svhn"])
    LISTS.with_suffix(".zip").write_bytes(archives[LISTS.name])
    cut(LAST, 900)
    cut(LISTS / "cifar10/val_tin.txt", 0)
    load()
    assert files_in("data") == files_in("theirs") | {"images_classic/svhn/svhn.zip": archives["svhn"]}
    assert LISTS.with_suffix(".zip").exists()
    assert not drive.requests


def test_a_damaged_archive_in_the_folder_is_passed_over(drive, archives, whole):
    (SVHN / "svhn.zip").write_bytes(damaged := archives["svhn"].replace(LAST.read_bytes()[-99:], bytes(99)))
    LAST.unlink()
    load()
    assert files_in("data") == files_in("theirs") | {"images_classic/svhn/svhn.zip": damaged}


def test_an_interrupt_while_unpacking_costs_no_second_download(drive, archives, monkeypatch):
    def replace(draft, file, plain=Path.replace):
        if file == LAST.absolute():
            raise KeyboardInterrupt
        return plain(draft, file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        load()
    load()
    assert files_in("data") == files_in("theirs")
    assert sorted(downloaded(drive)) == sorted(archives)


def test_a_file_that_no_archive_has_is_named_and_not_downloaded_for_twice(drive, whole):
    write(LISTS / "cifar10/test_svhn.txt", "svhn/other.jpg -1\n")
    for _ in range(2):
        with pytest.raises(BenchError, match=r"test_svhn\.txt .*svhn/other\.jpg"):
            load()
    assert downloaded(drive) == ["svhn"]


def test_imagenets_validation_images_are_added_beside_the_users_training_images(drive):
    pair, files = miniature("openood-imagenet")
    folder, before = Path("data/images_largescale/imagenet_1k"), files_in("data")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file in [*files["val"], *files["test"]]:
            archive.write(file, file.relative_to(folder))
            file.unlink()
    drive.offer(openood._ARCHIVES[folder.name], Reply(content.getvalue()))
    load_pair(pair, DataFolder.at(Path("data")))
    assert {name: each for name, each in files_in("data").items() if name in before} == before


@pytest.fixture
def large(archives, whole):
    """An archive of several of gdown's chunks, which the folder needs."""
    with zipfile.ZipFile(content := io.BytesIO(archives["svhn"]), "a") as archive:
        archive.writestr("more.bin", more := np.random.RandomState(0).bytes(2 * MIB))
    Path("theirs/images_classic/svhn/more.bin").write_bytes(more)
    shutil.rmtree(SVHN)
    return content.getvalue()


def test_a_stalled_download_times_out_and_the_next_command_resumes_it(drive, large, monkeypatch):
    drive.offer(openood._ARCHIVES["svhn"], Reply(large, breaks_at=MIB, stalls=True, then=Reply(large)))
    with monkeypatch.context() as patch, pytest.raises(BenchError, match=rf"timed out.* after the {MIB:,} bytes"):
        patch.setattr("bench.data.download.TIMEOUT", 0.5)
        load()
    load()
    assert drive.resumed_at == [MIB]
    assert files_in("data") == files_in("theirs")


def test_a_broken_connection_is_resumed_at_once(drive, large, monkeypatch):
    monkeypatch.setattr("bench.data.download.RETRIES", 1)
    drive.offer(openood._ARCHIVES["svhn"], Reply(large, breaks_at=MIB, then=Reply(large)))
    load()
    assert drive.resumed_at == [MIB]
    assert files_in("data") == files_in("theirs")
