"""Bundles as people save them."""

from pathlib import Path

import numpy as np
import pytest

from bench import BenchError, Images, Pair
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from tests.support import noise_bundle


class Mine(Pair):
    name = "mine"
    train, test = Images("mine", "train"), Images("mine", "test")


def loaded(change=lambda images, labels: {}):
    for split, count in (("train", 60), ("test", 24)):
        arrays = noise_bundle("clean.npz", count, classes=12, shape=(8, 8, 3), seed=count)
        np.savez(f"mine_{split}.npz", **arrays | change(**arrays))
    return {role: each.fingerprint for role, each in load_pair(Mine, DataFolder(Path())).sets.items()}


@pytest.mark.parametrize(
    "change",
    [
        lambda images, labels: {"images": images / 255},
        lambda images, labels: {"images": images / 255 / 255},
        lambda images, labels: {"images": images.astype(int)},
        lambda images, labels: {"images": (images / 255).astype(np.float32).transpose(0, 3, 1, 2)},
        lambda images, labels: {"labels": labels.astype(str)},
        lambda images, labels: {"labels": labels.astype(float)},
        lambda images, labels: {"labels": np.array(list("abcdefghijkl"))[labels]},
    ],
)
def test_another_form_gives_the_same_sets(change):
    assert loaded(change) == loaded()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda images, labels: {"labels": labels.astype(object)}, "use integers"),
        (lambda images, labels: {"images": images / 127.5 - 1}, "go from -1 to 1"),
    ],
)
def test_what_is_ambiguous_is_named(change, message):
    with pytest.raises(BenchError, match=message):
        loaded(change)


def test_pixels_of_only_0_and_1_are_black_and_white():
    expected = loaded(lambda images, labels: {"images": images // 128 * 255})
    assert loaded(lambda images, labels: {"images": images // 128}) == expected
    assert loaded(lambda images, labels: {"images": images >= 128}) == expected
