"""Near-copies become groups before the split, and rows that merely coincide do not. Nothing here trains."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy.special import softmax

from bench import BenchError
from bench.data.kinds.images import ImageKind
from bench.data.kinds.vectors import VectorKind
from bench.data.own.listing import OwnData
from bench.data.own.near_copies import among_images, among_vectors
from bench.data.own.pair import load_own
from bench.data.resizing import Resize
from bench.data.sets import SetCache


def copies(sources, each, width=8, jitter=0.01, seed=0):
    random, source = np.random.RandomState(seed), np.arange(sources).repeat(each)
    return random.randn(sources, width)[source] + jitter * random.randn(len(source), width), source


def load(x, y, options=None, others=None, **columns):
    np.savez("rows.npz", x=x, y=y, **columns)
    own = OwnData(Path("rows.npz"), noun="sample", **others or {})
    return load_own(VectorKind, own, Resize(), SetCache(Path("cache")), **options or {})


def sets_of(own):
    return {role: sorted(part.rows.tolist()) for role, part in own.parts.items()}


INDEPENDENT = {
    "a plane": lambda random: random.randn(2000, 2),
    "many dimensions": lambda random: random.randn(1000, 64),
    "heavy tails": lambda random: random.standard_cauchy((2000, 5)),
    "four one-hot patterns": lambda random: np.eye(4)[random.randint(4, size=6000)],
    "mostly zeros": lambda random: random.randn(2000, 3) * (random.rand(2000, 3) < 0.3),
    "rounded measurements": lambda random: random.randn(3000, 3).round(1),
    "yes and no": lambda random: random.rand(3000, 14) < 0.3,
    "categories and measurements": lambda r: np.hstack([*np.eye(10)[r.randint(10, size=(3, 2000))], r.randn(2000, 2)]),
    "grams beside millimetres": lambda r: np.c_[(4 * r.randn(340, 3)).round(1), 25 * (32 * r.randn(340)).round()],
    "confident probabilities": lambda r: softmax(2 * r.randn(2000, 10) + 9 * np.eye(10)[r.randint(10, size=2000)], 1),
    "tight classes": lambda random: (
        3 * random.randn(3, 8)[random.choice(3, 2000, p=[0.9, 0.07, 0.03])] + 0.1 * random.randn(2000, 8)
    ),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_rarely_taken_for_copies(name):
    found = among_vectors([INDEPENDENT[name](np.random.RandomState(0)).astype("f4")], classes=3)
    assert np.mean(np.bincount(found)[found] > 1) < 0.015


@pytest.mark.parametrize(
    ("sources", "each", "width", "jitter"),
    [
        (30, 60, 8, 0.01),
        (30, 60, 2, 0.001),
        (30, 5, 16, 0.1),
        (5, 60, 16, 0),
        (30, 60, 2, 0),
        (500, 2, 8, 0.01),
        (3000, 4, 32, 0.02),
    ],
)
def test_the_clusters_are_the_sources(sources, each, width, jitter):
    x, source = copies(sources, each, width, jitter)
    found = among_vectors([x.astype("f4")], classes=2)
    whole = pd.Series(found).groupby(source).nunique() == 1
    assert whole.mean() >= 0.99
    assert len(set(found)) >= 0.99 * sources


def share_kept_whole(found, source):
    """Of the sources. To join them all would not do."""
    assert len(set(found)) >= 0.9 * len(set(source))
    return np.mean(pd.Series(found).groupby(source).nunique() == 1)


@pytest.mark.parametrize(
    ("sources", "each", "width", "jitter"),
    [(200, 20, 40, 0.5), (300, 5, 16, 0.3), (600, 2, 40, 0.5), (30, 60, 64, 0.5)],
)
def test_loose_copies_are_found_where_they_are_common(sources, each, width, jitter):
    x, source = copies(sources, each, width, jitter)
    assert share_kept_whole(among_vectors([x.astype("f4")], classes=2), source) >= 0.95


def test_repeated_probabilities_are_found_although_some_underflow():
    x, source = copies(200, 3, width=10, jitter=0.001)
    probabilities = softmax(30 * x, 1).astype("f4")
    assert np.unique(probabilities)[:2].tolist() == [0, np.finfo("f4").smallest_subnormal]
    assert share_kept_whole(among_vectors([probabilities], classes=10), source) >= 0.95


def test_many_small_classes_are_no_copies():
    assert len(set(among_vectors([copies(100, 20, 64, 0.5)[0].astype("f4")], classes=100))) == 2000


def test_a_column_that_differs_does_not_hide_repeated_rows():
    x, source = copies(300, 6, width=4, jitter=0)
    x = np.c_[x, 1000 * np.random.RandomState(0).rand(len(x))]
    assert share_kept_whole(among_vectors([x.astype("f4")], classes=2), source) == 1


def test_shifted_and_dimmed_characters_are_copies_and_other_peoples_are_not(real_data):
    images, random = np.load(real_data / "kmnist_test.npz")["images"][:1500], np.random.RandomState(0)
    source = np.arange(250).repeat(6)
    moved = [np.roll(images[each], random.randint(-1, 2, 2), (0, 1)) * random.uniform(0.8, 1) for each in source]
    found, others = (among_images([np.stack([np.uint8(each)] * 3, 3)], classes=10) for each in (moved, images))
    assert share_kept_whole(found, source) >= 0.9
    assert len(set(others)) >= 0.99 * len(images)


def test_the_groups_and_the_calibration_set_are_the_same_under_any_labels():
    x, source = copies(200, 3)
    one, other = (load(x, np.random.RandomState(seed).randint(2, size=len(x))) for seed in (0, 1))
    assert sets_of(one)["calibration"] == sets_of(other)["calibration"]
    assert [len(set(source[rows])) * 3 == len(rows) for rows in sets_of(one).values()] == [True] * 4
    assert one.data.info.sets["calibration"].count == 3 * 32


def test_equal_rows_of_categories_are_shared_out_among_the_sets():
    kinds = np.random.RandomState(0).randint(4, size=6000)
    own = load(np.eye(4)[kinds], kinds)
    for role, share in {"train": 0.53, "val": 0.11, "calibration": 0.16, "test": 0.2}.items():
        assert np.bincount(kinds[own.parts[role].rows]) / np.bincount(kinds) == pytest.approx([share] * 4, abs=0.03)
    assert (own.near_copies(), own.data.info.overlaps) == ([], [])


def test_copies_of_training_rows_leave_the_users_test_split():
    x, source = copies(300, 2)
    split = np.where((source >= 200) | ((source >= 150) & (np.arange(600) % 2 == 1)), "test", "train")
    own = load(x, source % 2, split=split)
    assert sets_of(own)["test"] == list(range(400, 600))
    assert len(own.skipped) == 50


def test_a_split_that_cuts_through_every_source_is_drawn_anew_unless_a_model_has_seen_it():
    x, source = copies(60, 10)
    split = np.resize(["train", "train", "train", "val", "test"], len(x))
    assert sets_of(load(x, source % 2, split=split)) == sets_of(load(x, source % 2))
    with pytest.raises(BenchError):
        load(x, source % 2, {"train_seen": True}, split=split)


def test_copies_join_the_groups_that_they_fill_and_one_shared_row_does_not():
    x, source = copies(200, 3)
    assert load(x, source % 2, group=np.arange(600)).data.info.pools["calibration"].sizes == [3]
    x = np.random.RandomState(0).randn(600, 32)
    x[::6] = x[0]
    own = load(x, np.arange(600) % 2, group=np.arange(600) // 6)
    assert own.data.info.pools["calibration"].sizes == [6]
    assert [role for role, rows in sets_of(own).items() if any(row % 6 == 0 for row in rows)] == ["train"]


@pytest.mark.parametrize(
    ("split", "shares"),
    [
        (["train"], {"train": 0.2, "val": 0.1, "calibration": 0.5, "test": 0.2}),
        (["test"], {"train": 0.2, "val": 0.1, "calibration": 0.5, "test": 0.2}),
        (["train", "test"], {"train": 0.5, "val": 0.075, "calibration": 0.2, "test": 0.225}),
        (["train", "val"], {"train": 0.5, "val": 0.1, "calibration": 0.2, "test": 0.2}),
    ],
)
def test_a_given_models_unseen_samples_mostly_back_its_bound(split, shares):
    x, marks = np.random.RandomState(0).randn(1000, 8), np.resize(split, 1000)
    sets = sets_of(load(x, np.arange(1000) // 500, {"train_seen": True, "trains_network": False}, split=marks))
    assert {role: len(rows) / 1000 for role, rows in sets.items()} == pytest.approx(shares, abs=0.003)
    assert len(split) == 1 or set(marks[sets["train"]]) == {"train"}


def test_a_class_that_the_calibration_set_took_whole_is_given_back_and_counted_as_wrong():
    x, y = np.random.RandomState(0).randn(1000, 8), np.arange(1000) % 2
    y[sets_of(load(x, y))["calibration"][0]] = 2
    own = load(x, y)
    assert Counter(own.parts["train"].names)["2"] == 1
    assert own.data.info.pools["calibration"].withheld == pytest.approx(1 / 160)


def test_ood_samples_that_choose_or_back_a_bound_are_neither_trained_nor_tested_on():
    random = np.random.RandomState(0)
    x, strange = random.randn(200, 8), random.randn(500, 8) + 3
    np.savez("tested.npz", x=strange[:400])
    np.savez("trained.npz", x=strange[300:] + 1e-3 * random.randn(200, 8))
    sets = sets_of(load(x, np.arange(200) % 2, others={"ood": [Path("tested.npz")], "train_ood": Path("trained.npz")}))
    parts = [sets[f"{stage}-ood:tested.npz"] for stage in ("val", "calibration", "test")]
    used = [row for rows in parts for row in rows]
    assert list(map(len, parts)) == pytest.approx([75, 75, 150], abs=3)
    assert (len(set(used)), max(used)) == (len(used), 299)


def test_retouched_and_mirrored_photos_stay_in_one_set(real_data):
    bundle = np.load(real_data / "cifar10_test.npz")
    images, labels = bundle["images"], bundle["labels"]
    for label in (0, 6):
        Path(f"photos/{label}").mkdir(parents=True)
        for number, pixels in enumerate(images[labels == label][:120]):
            (photo := Image.fromarray(pixels)).save(f"photos/{label}/{number}-a.png")
            cropped = ImageEnhance.Brightness(photo.crop((1, 0, 32, 31))).enhance(0.9)
            if number < 70:
                (cropped if number < 50 else ImageOps.mirror(photo)).save(f"photos/{label}/{number}-b.jpg")
    own = load_own(ImageKind, OwnData(Path("photos")), Resize(), SetCache(Path("cache")))
    clusters = [{own.parts[role].name(place)[:-6] for role, place in each} for each in own.near_copies()]
    assert sum(len(each) == 1 for each in clusters) >= 0.9 * 140
    assert sum(len(each) > 1 for each in clusters) <= 0.025 * 240
