"""OpenOOD's data folder, in miniature."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

import bench
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair, roles_of
from bench.data.resizing import Resize
from bench.plugins.registry import Registry
from tests.data.server import Reply
from tests.support import noise_bundle, run, write


def miniature(name, root="data"):
    """Six photos of unequal sizes for each list, some of them grey."""
    pair, random, files = Registry().pairs[name].plugin, np.random.RandomState(0), {}
    for role, images in roles_of(pair).items():
        split, _, source = images.image_list.partition("/")[2].partition("_")
        source = {"textures": "texture", "imagenet": "imagenet_1k", "imagenet200": "imagenet_1k"}.get(source, source)
        home = Path(root, "images_classic" if "cifar" in name or source == "texture" else "images_largescale")
        names = [f"{source}/{split} {number}.jpg" for number in range(6)]
        files[role] = [home / each for each in names]
        for number, file in enumerate(files[role]):
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.randint(256, size=(40 + 9 * number, 61, 3), dtype=np.uint8)
            Image.fromarray(pixels if number % 3 else pixels[:, :, 0]).save(file)
        lines = (f"{each} {-1 if role.is_ood else number % 2}\n" for number, each in enumerate(names))
        write(f"{root}/benchmark_imglist/{images.image_list}.txt", "".join(lines))
    return pair, files


@pytest.mark.parametrize(
    ("name", "shorter", "size"),
    [("cifar10", 32, 32), ("cifar100", 32, 32), ("imagenet200", 256, 224), ("imagenet", 256, 224)],
)
def test_a_pair_reads_the_folder_as_openood_does(name, shorter, size):
    pair, files = miniature(f"openood-{name}")
    steps = transforms.Compose([transforms.Resize(shorter), transforms.CenterCrop(size)])
    data = load_pair(pair, DataFolder.at(Path()))
    for role, images in data.sets.items():
        np.testing.assert_array_equal(images.images()[:], [steps(Image.open(f).convert("RGB")) for f in files[role]])
        assert images.labels().tolist() == ([-1] * 6 if role.is_ood else [0, 1] * 3)
    if size == 224:
        assert max(file.stat().st_size for file in Path("prepared").rglob("*.npy")) < size * size


def test_a_missing_image_is_named_before_any_job():
    pair, files = miniature("openood-imagenet")
    files["test"][3].unlink()
    with pytest.raises(bench.BenchError, match=r"test 3\.jpg, which is missing"):
        load_pair(pair, DataFolder.at(Path("data")))


def test_a_streamed_set_is_known_by_what_its_files_hold():
    def info(root):
        return load_pair(pair, DataFolder.at(Path(root))).info

    pair, files = miniature("openood-imagenet")
    miniature("openood-imagenet", "elsewhere")
    before = info("data")
    assert info("elsewhere").key == before.key
    files["test"][3].write_bytes(files["train"][0].read_bytes())
    after = info("data")
    assert [role for role in before.sets if before.sets[role] != after.sets[role]] == ["test"]
    assert (before.overlaps, after.overlaps) == ([], [("train", "test", 1)])


@pytest.mark.parametrize("size", [32, 72])
def test_cifar_c_loses_the_corrupted_copies_of_validation_images_whether_those_are_stored_or_streamed(size):
    _, files = miniature("openood-cifar10")
    originals = noise_bundle("data/cifar10_test.npz", 10, classes=2, shape=(32, 32, 3))["images"]
    for file, image in zip(files["val"], originals[[1, 4, 5]], strict=False):
        Image.fromarray(image).save(file, "PNG")
    numbered = np.arange(100, 110, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((32, 32, 3), np.uint8)
    noise_bundle("data/cifar10c_fog-1.npz", 10, classes=2, images=numbered)
    shifted = {"fog-1": bench.Images("cifar10c", "fog-1")}
    pair = type("Foggy", (Registry().pairs["cifar10-c"].plugin,), {"shifted": shifted})
    fog = load_pair(pair, DataFolder.at(Path("data")), Resize(size, 1.0)).sets["test-shift:fog-1"]
    assert fog.images()[:, 0, 0, 0].tolist() == [100, 102, 103, 106, 107, 108, 109]
    noise_bundle("data/cifar10c_fog-1.npz", 10, images=numbered, labels=np.arange(10) // 5)
    with pytest.raises(bench.BenchError, match="shifted_from"):
        load_pair(pair, DataFolder.at(Path("data")))


def test_what_is_missing_is_downloaded_and_a_dead_link_leaves_nothing(server, monkeypatch):
    from bench.data import openood

    pair, _ = miniature("openood-cifar10", "theirs")
    monkeypatch.setattr(openood, "DRIVE", server.url)
    with pytest.raises(bench.BenchError, match="could not download benchmark_imglist"):
        load_pair(pair, DataFolder.at(Path("data")))
    assert not list(Path("data").glob("*benchmark_imglist*"))
    for folder in [Path("theirs/benchmark_imglist"), *Path("theirs/images_classic").iterdir()]:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for file in folder.rglob("*.*"):
                archive.write(file, file.relative_to(folder.parent if "imglist" in folder.name else folder))
        server.offer(openood._ARCHIVES[folder.name], Reply(packed.getvalue()))
    ours, theirs = (load_pair(pair, DataFolder.at(Path(each))).sets for each in ("data", "theirs"))
    assert all(np.array_equal(ours[role].images(), theirs[role].images()) for role in theirs)


@pytest.mark.parametrize("name", ["openood-imagenet200", pytest.param("openood-imagenet", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_an_imagenet_pair_trains_from_its_files_and_gives_openoods_table(name):
    miniature(name)
    results = run(methods="energy", pairs=name, data="data", backbone="mlp", sections="openood")
    assert set(results.frame.status) == {"done"}
    table = (results.out / f"report/tables/{name}-openood-auroc.md").read_text()
    assert "near<br>ninco | near<br>mean | far<br>inaturalist" in table
