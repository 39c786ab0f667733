"""Shifted test sets: the published ones, the remade ones, a user's own, and people's votes."""

import colorsys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import entropy, spearmanr

import bench
from bench import BenchError, Role, metrics
from bench.data import corruptions
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.data.sources import SOURCES
from bench.plugins.registry import Registry
from tests.support import digit_folder, noise_bundle, planned, run, stored, write

SMALL = {"backbone": "mlp", "image_size": 8, "methods": "ordinary"}


def test_severity_three_of_cifar_c_is_the_third_fifth_of_its_file_packed_or_not():
    Path("CIFAR-10-C").mkdir()
    np.save("CIFAR-10-C/fog.npy", (np.arange(50_000) // 1000).astype(np.uint8).reshape(-1, 1, 1, 1).repeat(3, 3))
    np.save("CIFAR-10-C/labels.npy", np.arange(50_000, dtype=np.uint8) % 8)
    Path("packed").mkdir()
    with tarfile.open("packed/CIFAR-10-C.tar", "w") as archive:
        archive.add("CIFAR-10-C")
    packed = replace(SOURCES["cifar10c"], origin=dict).read(Path("packed"), "fog-3")
    for images, labels, _ in (SOURCES["cifar10c"].read(Path(), "fog-3"), packed):
        assert images[:, 0, 0, 0].tolist() == [row // 1000 for row in range(20_000, 30_000)]
        assert labels.tolist() == [row % 8 for row in range(20_000, 30_000)]


def test_the_published_pairs_are_planned_without_their_data():
    (spec,) = planned(pairs="cifar10-c", methods="ordinary", seeds=1).runs
    assert sum(bool(role.shift) for role in spec.evaluations["id-only"]) == 75


def test_the_corruptions_have_their_stated_strengths():
    random, grey = np.random.RandomState(0), np.full((200, 200, 3), 0.5)
    for kind, strength, std in [("gaussian_noise", 0.08, 0.08), ("shot_noise", 50, 0.1), ("speckle_noise", 0.2, 0.1)]:
        assert getattr(corruptions, kind)(grey, strength, random).std() == pytest.approx(std, rel=0.02)
    hit = corruptions.impulse_noise(grey, 0.06, random)
    assert [np.mean(hit == 0), np.mean(hit == 1)] == pytest.approx([0.03, 0.03], abs=0.002)
    image = random.rand(3, 3, 3) * (np.arange(3) > 0)[:, None, None]
    lighter = [
        colorsys.hsv_to_rgb(h, s, min(1, v + 0.3))
        for h, s, v in (colorsys.rgb_to_hsv(*p) for p in image.reshape(-1, 3))
    ]
    np.testing.assert_allclose(corruptions.brightness(image, 0.3, random).reshape(-1, 3), lighter, atol=1e-9)
    np.testing.assert_allclose(corruptions.contrast(image, 0.4, random).std((0, 1)), 0.4 * image.std((0, 1)))


def test_each_kind_spoils_more_as_the_severity_rises_and_is_the_same_when_remade():
    pair = Registry().pairs["digits"].plugin
    first, second = (
        corruptions.with_corruptions(load_pair(pair, folder), folder.prepared)
        for folder in (DataFolder.at(Path("a")), DataFolder.at(Path("b")))
    )
    assert first.info == second.info
    clean = first.sets[Role.TEST].samples().astype(float)
    for kind in corruptions.SEVERITIES:
        sets = [first.sets[Role.shifted(f"{kind.__name__}-{level}")] for level in (1, 3, 5)]
        errors = [np.square(each.samples() - clean).mean() for each in sets]
        assert 0 <= errors[0] < errors[1] < errors[2], kind
        assert (sets[0].labels() == first.sets[Role.TEST].labels()).all()


def test_shifted_sets_are_added_to_a_stored_run_and_come_back_from_its_table():
    images = digit_folder("photos", {"Cat": 0, "dog": 1, "other": 2}, count=30)
    night = digit_folder("night", {"cat": 0, "dog": 7, "other": 2}, count=6, start=50)
    options = SMALL | {"images": images, "hold_out": "other", "epochs": 8}
    before, fits = run(**options).frame, stored("out", "fits")
    results = run(shifted=night, corruptions=True, **options | {"sections": "shift"})
    assert stored("out", "fits") == fits
    frame, (done,) = results.frame, results.runs
    assert frame[frame["shift"] == ""].value.equals(before.value)
    made = done.predictions("id-only", "test-shift:night")
    assert sorted(made.labels) == [0] * 6 + [1] * 6
    # The shifted cats are zeros, like the trained ones.
    assert (made.probs[made.labels == 0].argmax(1) == 0).all()
    nll = frame[frame.metric == "nll"].set_index("shift").value
    assert nll["night"] == metrics.nll(made.probs, made.labels)
    assert "remade" in Path("out/report/tables/photos-shift-corruptions.md").read_text(encoding="utf-8")
    assert Path("out/report/figures/shift-photos.png").is_file()
    (comparison,) = bench.Results(Path("again"), [Path("out/report/results.csv")]).comparisons
    mean = comparison.rows[0].under("contrast-1", "contrast-5").mean("nll", "id-only")
    assert mean == pytest.approx((nll["contrast-1"] + nll["contrast-5"]) / 2)
    assert comparison.rows[0].mean("nll", "id-only") == pytest.approx(nll[""])


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ({"a": 0, "zebra": 1}, r"no class \(zebra\)"),
        ({".": 0}, "no class folders"),
        ({"c": 2}, "no readable image"),
    ],
)
def test_a_shifted_folder_that_does_not_fit_is_refused(classes, cause):
    images = digit_folder("photos", {"a": 0, "b": 1, "c": 2}, count=10)
    with pytest.raises(BenchError, match=cause):
        planned(images=images, hold_out="c", shifted=digit_folder("night", classes, count=2, start=50), **SMALL)


VOTED = """
from bench import Images, Pair

class Voted(Pair):
    name = "voted"
    train, val, test = (Images("noise", split) for split in ("train", "val", "test"))
    shifted = {"people": Images("people", "test")}
"""


def test_votes_stay_with_their_images_and_validation_images_are_left_out():
    write("datasets/voted.py", VOTED)
    for seed, (split, count) in enumerate({"val": 6, "train": 30, "test": 9}.items()):
        noise_bundle(f"data/noise_{split}.npz", count, seed=seed)
    votes = np.random.RandomState(0).randint(1, 20, (40, 3))
    # With the same seed, its first six images are the validation set.
    noise_bundle("data/people_test.npz", 40, seed=0, votes=votes)
    results = run(pairs="voted", data="data", **SMALL | {"sections": "shift"})
    made, values = results.runs[0].predictions("id-only", "test-shift:people"), results.frame.set_index("metric").value
    shares = votes[6:] / votes[6:].sum(1, keepdims=True)
    assert values["votes_correlation"] == pytest.approx(
        spearmanr(made.aleatoric, entropy(shares, axis=1).round(12)).statistic
    )
    expected = np.mean(entropy(shares, axis=1) + entropy(shares, made.probs, axis=1))
    assert values["votes_cross_entropy"] == pytest.approx(expected)
    assert "without 6 images" in Path("out/report/tables/voted-shift-people.md").read_text(encoding="utf-8")
    noise_bundle("data/people_test.npz", 40, seed=0, votes=votes[:, :2])
    with pytest.raises(BenchError, match="`votes`"):
        planned(pairs="voted", data="data", **SMALL)
