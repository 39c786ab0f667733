"""Folders as people keep them. Nothing here trains."""

import os
import re
import shutil
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench import BenchError
from bench.data.kinds.images import ImageKind
from bench.data.own.listing import OwnData
from bench.data.own.pair import STEPS, load_own, recipe_for
from bench.data.resizing import Resize
from bench.data.sets import SetCache
from tests.support import digit_folder, planned, write


def load(images="photos", size=32, **others):
    return load_own(ImageKind, OwnData(Path(images), **others), Resize(size), SetCache(Path("cache")))


def members(own, role):
    return [line for line in own.lines() if line["set"] == role]


def test_each_class_is_split_alike_whatever_the_files_are_called():
    digit_folder("photos", {"big one": 0}, count=100)
    digit_folder("photos", {"été": 1}, count=25)
    own = load()
    counts = Counter((line["class"], line["set"]) for line in own.lines())
    assert counts["big one", "calibration"] + counts["été", "calibration"] == 20
    for name, size in {"big one": 100, "été": 25}.items():
        rest = size - counts[name, "calibration"]
        assert [counts[name, role] for role in ("val", "test")] == pytest.approx([0.13 * rest, 0.24 * rest], abs=1)
    assert members(load(size=48), "test") == members(own, "test")
    for file in list(Path("photos").glob("*/*")):
        file.rename(file.with_name(file.name[::-1]))
    assert load().data.info == own.data.info


def test_labels_go_by_name_where_a_split_lacks_a_class_or_spells_it_otherwise():
    digit_folder("photos/Train", {"ant": 0, "bee": 1, "élan": 2})
    digit_folder("photos/TEST", {"Bee": 1, unicodedata.normalize("NFD", "élan"): 2}, count=3, start=20)
    digit_folder("photos/valid", {"élan": 2}, count=2, start=30)
    digit_folder("photos/Train", {".ipynb_checkpoints": 3})
    own = load()
    assert own.data.info.class_names == ["ant", "bee", "élan"]
    assert sorted(own.data.sets["test"].labels()) == [1, 1, 1, 2, 2, 2]
    assert own.data.sets["val"].labels().tolist() == [2, 2]
    assert re.search(r"\btest\b[^.]*\bant\b", own.data.info.note)
    first = Image.open(members(own, "test")[0]["file"]).resize((32, 32), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(own.data.sets["test"].samples()[0, ..., 0], first)


def test_a_class_may_be_called_train():
    digit_folder("photos", {"train": 0, "bus": 1})
    assert load().data.info.class_names == ["bus", "train"]


def test_unreadable_and_stray_files_are_counted_and_named():
    digit_folder("photos", {"a": 0, "b": 1})
    Path("photos/a/broken.jpg").write_text("no image")
    Path("photos/b/gone.png").symlink_to("nowhere")
    Path("photos/labels.csv").touch()
    Path("photos/empty").mkdir()
    shutil.copy("photos/a/0.png", os.fsdecode(b"photos/a/caf\xe9.png"))
    own = load()
    said = " ".join(own.warnings).encode().decode()
    assert sum(each.count for each in own.data.sets.values()) == 41
    assert sorted(Path(name).name for name in own.skipped) == ["broken.jpg", "gone.png"]
    assert "2 unreadable" in own.data.info.note
    for part in (*(f"{name} ({cause})" for name, cause in own.skipped.items()), "labels.csv", ": empty"):
        assert part in said


def test_an_image_in_two_splits_is_not_tested_on_and_our_own_draw_never_parts_copies():
    digit_folder("photos/train", {"a": 0, "b": 1})
    digit_folder("photos/test", {"a": 0, "b": 1}, start=20)
    for file in list(Path("photos/train").glob("*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    assert load().data.info.overlaps == []
    Image.open("photos/train/a/3.png").save("photos/test/a/twin.bmp")
    own = load()
    assert ([Path(line["file"]).name for line in members(own, "skipped")], len(members(own, "test"))) == (
        ["twin.bmp"],
        40,
    )
    sets = {line["file"]: line["set"] for line in own.lines()}
    assert all(sets[file.replace(" copy", "")] == role for file, role in sets.items())


def test_an_image_in_two_classes_is_named():
    digit_folder("photos", {"a": 0, "b": 1})
    assert not any("a/3.png" in warning for warning in load().warnings)
    shutil.copy("photos/a/3.png", "photos/b/misfiled.png")
    (warning,) = [each for each in load().warnings if "a/3.png" in each]
    assert "1 image" in warning
    assert "b/misfiled.png" in warning


def test_ood_sets_are_flat_nested_or_held_out_and_get_the_same_pixels():
    digit_folder("photos", {"a": 0, "b": 1, "c": 2})
    digit_folder("one", {"other": 3}, count=4)
    digit_folder("two/other", {"x": 4, "y/z": 0}, count=3)
    own = load(ood=[Path("one/other"), Path("two/other")], hold_out=["C"])
    info = own.data.info
    assert {name: info.sets[f"test-ood:{name}"].count for name in info.ood_sets} == {
        "held-out": 14,
        "one/other": 4,
        "two/other": 6,
    }
    assert info.class_names == ["a", "b"]
    assert sum(count for _, second, count in info.overlaps if second == "test-ood:two/other") == 3


def test_a_changed_file_is_read_again():
    digit_folder("photos", {"a": 0, "b": 1})
    before = load().data.info
    Image.new("RGB", (5, 5), "red").save("photos/a/0.png")
    assert load().data.info.key != before.key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": "absent"}, "--images absent does not exist"),
        ({"images": "photos/a"}, "no class folders"),
        ({"images": "split"}, r"test split .*\bc\b.*--hold-out"),
        ({"images": "tiny"}, "too few images"),
        ({"ood": [Path("photos")]}, "also ID ones"),
        ({"ood": [Path("link")]}, "also ID ones"),
        ({"ood": [Path("tiny")], "val_ood": Path("tiny/a")}, "test data would leak"),
        ({"ood": [Path("void")]}, "holds no readable image"),
        ({"hold_out": ["z"]}, "'z'.*a and b"),
        ({"hold_out": ["a"]}, "1 class that is not held out"),
    ],
)
def test_a_folder_that_cannot_serve_is_refused(options, message):
    digit_folder("photos", {"a": 0, "b": 1}, count=6)
    digit_folder("split", {"train/a": 0, "train/b": 1, "test/c": 2}, count=6)
    digit_folder("tiny", {"a": 0, "b": 1}, count=2)
    Path("link").symlink_to("photos/b")
    Path("void").mkdir()
    with pytest.raises(BenchError, match=message):
        load(**options)


@pytest.mark.parametrize("images", [6, 100, 3000, 500_000])
def test_the_recipe_takes_enough_steps(images):
    recipe = recipe_for(images, ImageKind())
    assert recipe["epochs"] * -(-images // recipe["batch_size"]) >= STEPS


def test_rows_and_selections_follow_the_ood_images_that_are_given():
    photos, near = digit_folder("photos", {"a": 0, "b": 1}), digit_folder("near", {"x": 2, "y": 3})
    bare, full = (
        planned(images=photos, **more).runs for more in ({}, {"val_ood": near / "x", "train_ood": near / "y"})
    )
    assert {run.row for run in full} - {run.row for run in bare} == {"pn-av", "ae-dnn-av"}
    assert (list(bare[0].evaluations), list(full[0].evaluations)) == (["id-only"], ["id-only", "paper"])
    with pytest.raises(BenchError, match="give --train-ood DIR"):
        planned(images=photos, methods="pn-av")


@pytest.mark.parametrize(
    "names",
    [("training_set", "test_set"), ("seg_train", "seg_test"), ("Train Images", "TestData"), ("train", "test2017")],
)
def test_the_usual_spellings_of_splits_are_read(names):
    digit_folder(f"photos/{names[0]}", {"a": 0, "b": 1})
    digit_folder(f"photos/{names[1]}", {"a": 0, "b": 1}, count=3, start=50)
    own = load()
    assert (own.data.info.class_names, len(members(own, "test"))) == (["a", "b"], 6)


def test_folders_that_may_be_splits_get_a_message_and_classes_with_such_words_stay_classes():
    for start, name in enumerate(["first", "second"]):
        digit_folder(f"photos/{name}", {"a": 0, "b": 1}, start=30 * start)
    assert any("first and second" in each and "a and b" in each for each in load().warnings)
    for name in ("train_a", "train_b", "test"):
        digit_folder(f"two/{name}", {"a": 0, "b": 1}, count=1)
    with pytest.raises(BenchError, match="train_a and train_b"):
        load("two")
    digit_folder("things", {"train_station/x": 0, "test_tube/y": 1})
    assert load("things").data.info.class_names == ["test_tube", "train_station"]


@pytest.mark.parametrize("names", [["A", "a"], ["1-0", "1_0"]])
def test_sibling_folders_are_always_two_classes(names):
    digit_folder("photos/train", dict(zip(names, (0, 1), strict=True)))
    digit_folder("photos/test", {names[1]: 1}, count=3, start=50)
    own = load()
    assert (own.data.info.class_names, own.data.sets["test"].labels().tolist()) == (names, [1, 1, 1])


@pytest.mark.parametrize("given", ['["x, y", "c"]', '"c,x, y"'])
def test_a_class_with_a_comma_can_be_held_out(given):
    digit_folder("photos", {"a": 0, "b": 1, "c": 2, "x, y": 3})
    grid = write("grid.toml", f'images = "photos"\nhold_out = {given}\nmethods = ["ordinary"]')
    assert planned(grid).runs[0].model.classes == 2


def test_a_file_of_several_pages_gets_a_note():
    digit_folder("photos", {"a": 0, "b": 1})
    Image.new("L", (8, 8)).save("photos/a/scan.tiff", save_all=True, append_images=[Image.new("L", (8, 8), 9)])
    assert "1 file: scan.tiff" in load().data.info.note
