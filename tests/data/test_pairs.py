from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench import BenchError, Images, Pair
from bench.data.bundles import open_bundle
from bench.data.folder import DataFolder
from bench.data.pairs import downloads_for, load_pair
from bench.data.sources import SOURCES
from bench.plugins.registry import Registry
from tests.data.publishers import published
from tests.support import noise_bundle


class Mine(Pair):
    name = "mine"
    train = Images("own", "train")
    test = Images("own", "test")
    test_ood = {"far": Images("far", "test")}


@pytest.fixture
def folder():
    noise_bundle("data/own_train.npz", 60, seed=1)
    noise_bundle("data/own_test.npz", 20, seed=2)
    noise_bundle("data/far_test.npz", 200, seed=3)
    return DataFolder.at(Path("data"))


def test_training_images_are_divided_80_20_in_each_class(folder):
    sets = load_pair(Mine, folder).sets
    assert np.bincount(sets["train"].labels()).tolist() == [16, 16, 16]
    assert np.bincount(sets["val"].labels()).tolist() == [4, 4, 4]
    assert len({*sets["train"].hashes(), *sets["val"].hashes()}) == 60


def test_a_large_ood_set_is_cut_by_a_draw_and_not_to_its_first_rows(folder):
    numbered = np.arange(200, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2)
    noise_bundle("data/far_test.npz", 200, images=numbered)
    kept = load_pair(Mine, folder).sets["test-ood:far"].samples()[:, 0, 0, 0]
    assert len(set(kept)) == 20
    assert kept.min() < 50 < 150 < kept.max()


def test_images_are_resized_by_pillows_bilinear_filter(folder):
    first = Image.fromarray(np.load("data/own_test.npz")["images"][0])
    expected = np.asarray(first.resize((32, 32), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(load_pair(Mine, folder).sets["test"].samples()[0, ..., 0], expected)


@pytest.mark.parametrize("as_colour", [False, True])
def test_the_same_image_as_id_and_as_ood_gives_the_same_tensor_and_is_reported(folder, as_colour):
    images = np.load("data/own_test.npz")["images"][:5]
    noise_bundle("data/far_test.npz", 5, images=images[..., None].repeat(3, 3) if as_colour else images)
    data = load_pair(Mine, folder)
    np.testing.assert_array_equal(data.sets["test-ood:far"].samples(), data.sets["test"].samples()[:5])
    assert data.info.overlaps == [("test", "test-ood:far", 5)]
    (caveat,) = data.info.caveats()
    assert "5 of test-ood:far" in caveat


def with_copies(target, source, count):
    arrays = dict(np.load(f"data/{target}.npz"))
    arrays["images"][:count] = np.load(f"data/{source}.npz")["images"][:count]
    np.savez(f"data/{target}.npz", **arrays)
    return arrays["images"]


def test_no_image_that_was_fitted_on_or_chose_is_tested_or_backs_a_bound(folder):
    class Leaky(Mine):
        val, calibration, val_ood = Images("own", "val"), Images("own", "more"), Images("far", "val")
        whole_ood, image_size = True, 8

    for seed, name in enumerate(("own_val", "own_more", "far_val"), start=4):
        noise_bundle(f"data/{name}.npz", 15, seed=seed)
    expected = {
        "val": with_copies("own_val", "own_train", 2)[2:],
        "test": with_copies("own_test", "own_train", 7)[7:],
        "calibration": with_copies("own_more", "own_val", 5)[5:],
        "test-ood:far": with_copies("far_test", "far_val", 4)[4:],
    }
    data = load_pair(Leaky, folder)
    for role, images in expected.items():
        np.testing.assert_array_equal(data.sets[role].samples()[..., 0], images)
    assert (data.sets["train"].count, data.sets["val-ood"].count, data.info.overlaps) == (60, 15, [])
    published = load_pair(type("Published", (Leaky,), {"keeps_copies": True}), folder).info
    assert published.sets["test"].count == 20
    assert ("train", "test", 7) in published.overlaps


def test_a_test_set_that_has_only_training_images_is_refused(folder):
    with_copies("own_test", "own_train", 20)
    with pytest.raises(BenchError, match="keeps_copies"):
        load_pair(Mine, folder)


def test_fingerprints_follow_the_content_and_not_the_file(folder):
    before = load_pair(Mine, folder).info
    arrays = dict(np.load("data/own_test.npz"))
    np.savez_compressed("data/own_test.npz", **arrays | {"images": np.asfortranarray(arrays["images"])})
    assert load_pair(Mine, folder).info == before
    arrays["images"][7, 3, 3] ^= 128
    np.savez("data/own_test.npz", **arrays)
    after = load_pair(Mine, folder).info
    assert [role for role in before.sets if before.sets[role] != after.sets[role]] == ["test"]


@pytest.mark.parametrize("damage", [lambda content: b"short", lambda content: content[:-1] + bytes([content[-1] ^ 1])])
def test_a_damaged_prepared_array_is_made_again(folder, damage):
    test = load_pair(Mine, folder).sets["test"]
    pixels = np.array(test.samples())
    (test.folder / "images.npy").write_bytes(damage((test.folder / "images.npy").read_bytes()))
    np.testing.assert_array_equal(load_pair(Mine, folder).sets["test"].samples(), pixels)


def test_the_other_split_serves_for_an_ood_source_and_is_marked(folder):
    class WithKmnist(Mine):
        val_ood = Images("kmnist", "train")

    assert downloads_for(WithKmnist, folder) == ["kmnist (train)"]
    noise_bundle("data/kmnist_test.npz", 30, seed=4, note="a sample")
    (caveat,) = load_pair(WithKmnist, folder).info.caveats()
    assert all(fact in caveat for fact in ("kmnist (test)", "30 images", "60,000", "train split", "a sample"))


def test_the_other_split_never_serves_for_id_images():
    noise_bundle("data/mnist_train.npz", 30)
    assert "mnist (test)" in downloads_for(Registry().pairs["mnist-notmnist"].plugin, DataFolder.at(Path("data")))


def test_a_source_is_downloaded_and_bundled_once(server, monkeypatch):
    monkeypatch.setitem(SOURCES, "svhn", published("svhn").served_by(server))
    said = []
    folder = DataFolder.at(Path("data"), said.append)
    first = folder.bundle("svhn", "test")
    Path("data/test_32x32.mat").unlink()
    assert folder.bundle("svhn", "test").labels.tolist() == first.labels.tolist()
    assert len(said) == 1


def test_digits_keeps_its_roles_apart():
    info = load_pair(Registry().pairs["digits"].plugin, DataFolder.at(None)).info
    assert (info.classes, info.overlaps) == (5, [])
    assert sum(info.sets[role].count for role in ("train", "val", "test")) == 901


def test_a_missing_bundle_is_named(folder):
    Path("data/own_test.npz").unlink()
    with pytest.raises(BenchError, match=r"own_test\.npz.*--data"):
        load_pair(Mine, folder)


def test_a_class_that_only_the_test_set_has_is_refused(folder):
    noise_bundle("data/own_test.npz", 20, classes=4)
    with pytest.raises(BenchError, match="label 3"):
        load_pair(Mine, folder)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": np.zeros((4, 8, 8), complex)}, "its images are complex"),
        ({"images": np.zeros((4, 5, 8, 8), np.uint8)}, r"shape \(4, 5, 8, 8\)"),
        ({"labels": np.zeros(3, int)}, "for 4 images"),
        ({"labels": np.array([{}] * 4)}, "use integers"),
        ({"format": 2}, "newer than 1"),
    ],
)
def test_an_unfit_bundle_is_refused(arrays, cause):
    noise_bundle("bad.npz", 4, **arrays)
    with pytest.raises(BenchError, match=cause):
        open_bundle(Path("bad.npz"))
