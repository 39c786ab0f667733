"""Tables of labels and files of vectors, as people save them. Nothing here trains."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler

from bench import BenchError
from bench.common import limits
from bench.data import splits
from bench.data.kinds.images import ImageKind
from bench.data.kinds.vectors import VectorKind
from bench.data.own.columns import MISSING_FILE, NO_LABEL
from bench.data.own.listing import OwnData
from bench.data.own.pair import load_own
from bench.data.resizing import Resize
from bench.data.sets import SetCache
from tests.support import digit_folder, planned

SAVED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", ", "),
    "a title": lambda text: f"My labels, by file, 2024\n\n{text}",
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n", 3),
    "an empty last column": lambda text: text.replace("\n", ",\n"),
    "upper-case header": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "a repeated header": lambda text: text + text.partition("\n")[0] + "\n",
    "a code fence": lambda text: f"```csv\n{text}```\n",
    "Windows lines": lambda text: text.replace("\n", "\r\n"),
}


def load(path="photos", **others):
    kind = ImageKind if Path(path).is_dir() else VectorKind
    return load_own(kind, OwnData(Path(path), **others), Resize(), SetCache(Path("cache")))


def labelled(text, encoding="utf-8", **others):
    Path("labels.csv").write_bytes(text.encode(encoding))
    return load(labels=Path("labels.csv"), **others)


def vectors(path, **others):
    return load(path, noun="sample", **others)


@pytest.fixture
def table():
    digit_folder("photos", {"Jan": 0, "Feb": 1, "März": 2}, count=20)
    names = {"Jan": "007", "Feb": "NA", "März": "7"}
    rows = [f"{folder}/{n}.png,{label},p{n // 2}" for folder, label in names.items() for n in range(20)]
    return "\n".join(["file,label,group", *rows, ""])


@pytest.fixture
def wine():
    frame = load_wine(as_frame=True).frame.rename(columns={"target": "label"})
    frame.to_csv("wine.csv", index=False)
    return frame


def test_labels_give_the_sets_of_class_folders(table):
    rows = [f"{file.relative_to('photos')},{file.parent.name}" for file in Path("photos").glob("*/*")]
    assert labelled("\n".join(["file,label", *rows])).data.info.key == load().data.info.key


def test_however_a_table_of_labels_is_saved_it_gives_the_same_sets(table):
    clean = labelled(table).data.info
    assert clean.class_names == ["007", "7", "NA"]
    header, _, body = table.partition("\n")

    def paths(change):
        return "\n".join([header, *(change(line.partition(",")[0]) + line[line.index(",") :] for line in body.split())])

    others = {
        "backslashes": paths(lambda path: path.replace("/", "\\")),
        "another machine": paths(lambda path: "C:\\Users\\me\\pics\\" + path.replace("/", "\\")),
        "with the folder": paths(lambda path: f"photos/{path}"),
        "upper case": paths(str.upper),
        "no suffix": paths(lambda path: path.removesuffix(".png")),
        "a row twice": table + body.split()[0],
        "a header cell over two lines": table.replace("group", 'group,"taken\nby"', 1),
    }
    for name, text in ({name: change(table) for name, change in SAVED.items()} | others).items():
        assert labelled(text).data.info == clean, name
    for encoding in ("utf-16", "cp1252", "utf-8-sig"):
        assert labelled(table, encoding).data.info == clean, encoding
    pd.read_csv("labels.csv", dtype=str, keep_default_na=False).to_parquet("labels.parquet")
    assert load(labels=Path("labels.parquet")).data.info == clean


def test_missing_files_and_empty_labels_are_counted_and_named(table):
    own = labelled(table.replace("Jan/3.png,007", "Jan/3.png,") + "Jan/99.png,007,p1\nFeb/98.png,NA,p1\n")
    missing = dict.fromkeys(["Jan/99.png, line 62", "Feb/98.png, line 63"], MISSING_FILE)
    assert own.skipped == {"Jan/3.png, line 5": NO_LABEL, **missing}
    assert re.findall(r"(\d+) rows?", own.data.info.note) == ["1", "2"]
    assert all(f"{name} ({cause})" in own.warnings[0] for name, cause in own.skipped.items())


def test_a_row_of_totals_below_the_labels_is_no_sample(table):
    own = labelled(table + "Total,60,\n")
    assert (own.data.info.key, own.skipped) == (labelled(table).data.info.key, {})


def test_a_number_is_one_label_and_one_group_however_it_is_written(table):
    table = table.replace(",p", ",")
    info = labelled(re.sub(r"([02468].png,7)(,\d)", r"\1.0\2.00", table)).data.info
    assert (info.class_names, info.key) == (["007", "7", "NA"], labelled(table).data.info.key)


def test_a_class_is_held_out_in_any_spelling_of_its_number(wine):
    assert vectors("wine.csv", hold_out=["1.0"]).data.info.class_names == ["0", "2"]


def test_words_that_differ_only_in_case_are_one_class(table):
    info = labelled(table.replace(",NA,", ",none,").replace(",none,", ",None,", 2)).data.info
    assert info.class_names == ["007", "7", "none"]
    assert "'None' as 'none'" in info.note


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("label", "class"), "'label'.*file, class and group"),
        (lambda text: text.replace("group", "Label"), "label twice"),
        (lambda text: text + "3.png,7,p1", "line 62: 3.png .*Feb/3.png .*Jan/3.png"),
        (lambda text: text + "Jan/3.png,7,p1", "line 62: Jan/3.png .*label.*line 5"),
        (lambda text: text + "Jan/3.png,big, red,p1", "line 62 has more cells"),
        (lambda text: text.replace("group", "split"), "line 2: .*'p0'.*train, val or test"),
        (lambda text: text.replace(".png", ".jpg"), "labels.csv.*Jan/0.jpg.*--images"),
        (lambda text: re.sub(r"p\d", "p1", text), "labels.csv.* 1 group"),
        (lambda text: text.partition("\n")[0], "a header and no rows"),
        (lambda text: "", "It is empty"),
    ],
)
def test_a_table_that_is_unclear_is_refused_by_its_line(table, change, message):
    with pytest.raises(BenchError, match=message):
        labelled(change(table))


def test_no_group_lies_in_two_splits_not_even_through_a_held_out_class(table):
    groups = {line.split(",")[0]: line.split(",")[2] for line in table.split()}
    stages = {}
    for line in labelled(table, hold_out=["7"]).lines():
        stages.setdefault(groups[line["file"].partition("photos/")[2]], set()).add(line["set"].partition("-")[0])
    assert Counter(map(tuple, stages.values())) == {("train",): 7, ("val",): 1, ("test",): 2}
    rows = [f"{line},{'test' if number == 0 else 'train'}" for number, line in enumerate(table.split()[1:])]
    with pytest.raises(BenchError, match=r"'p0'.*test.*labels.csv, line 2.*train.*labels.csv, line 3"):
        labelled("\n".join(["file,label,group,split", *rows]))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1))
def test_a_draw_takes_whole_groups_and_empties_no_class(samples):
    labels, groups = np.array(samples).T
    drawn = splits.share_of_groups(labels, groups, 0.2)
    assert not set(groups[drawn]) & set(groups[~drawn])
    assert set(labels[~drawn]) == set(labels)


def test_a_rare_class_gets_its_share_of_the_groups_and_survives_a_cut():
    groups = np.arange(500) // 5
    labels = (groups % 10 == 9).astype(int)
    assert np.bincount(labels[splits.share_of_groups(labels, groups, 0.2)]).tolist() == [90, 10]
    assert np.bincount(labels[splits.cut_by_class(labels, 200)]).tolist() == [150, 50]


def test_vectors_are_standardised_by_the_training_split_alone(wine):
    own = vectors("wine.csv")
    rows = {
        role: [int(x["file"].rpartition(":")[2]) - 2 for x in own.lines() if x["set"] == role] for role in own.parts
    }
    x = wine.drop(columns="label").to_numpy()
    for role, each in own.data.sets.items():
        np.testing.assert_allclose(
            each.samples()[:, 0, 0], StandardScaler().fit(x[rows["train"]]).transform(x[rows[role]]), atol=1e-5
        )
        assert each.labels().tolist() == wine.label[rows[role]].tolist()


def test_however_vectors_are_saved_they_give_the_same_sets(wine):
    clean, text = vectors("wine.csv").data.info.key, Path("wine.csv").read_text()
    others = {
        "decimal commas": wine.to_csv(index=False, sep=";", decimal=","),
        "an index": wine.to_csv(),
        "another order": wine.sample(frac=1, random_state=0).to_csv(index=False),
    }
    for name, saved in ({name: change(text) for name, change in SAVED.items()} | others).items():
        Path("wine.csv").write_bytes(saved.encode())
        assert vectors("wine.csv").data.info.key == clean, name
    wine.to_parquet("wine.parquet")
    np.savez("wine.npz", X=wine.drop(columns="label").to_numpy(), y=wine.label.to_numpy(float))
    assert {vectors(name).data.info.key for name in ("wine.parquet", "wine.npz")} == {clean}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("high", "has 'high'"),
        ("2,5", "has '2,5'"),
        (1e60, "has '1e.60'"),
    ],
)
def test_text_among_numbers_names_its_column_and_row(wine, value, message):
    wine = wine.astype({"ash": object})
    wine.loc[40, "ash"] = value
    wine.to_csv("wine.csv", index=False)
    with pytest.raises(BenchError, match=f"wine.csv, line 42: the column 'ash' {message}"):
        vectors("wine.csv")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.arange(9) % 2}, "holds y"),
        ({"x": np.ones((9, 2, 2)), "y": np.arange(9) % 2}, r"`x`.*\(9, 2, 2\)"),
        ({"x": np.ones((9, 2)), "y": np.arange(8)}, "for 9 rows"),
        ({"x": np.ones((9, 2)), "y": np.array(list("ababababa"), object)}, "Python objects"),
        ({"x": np.diag([1, np.inf]), "y": [0, 1]}, "row 2: the column 'x1' has 'inf'"),
        ({"x": np.random.RandomState(0).rand(99, 2), "y": np.arange(99) / 7}, "99 different labels"),
        ({"x": np.eye(2), "y": [np.nan] * 2}, "no row of .* has a label"),
        ({"logits": np.eye(3), "y": list("aba")}, "3 logits for 2 labels"),
    ],
)
def test_bad_arrays_are_refused(arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(BenchError, match=message):
        vectors("bad.npz")


def test_an_ood_table_is_matched_by_its_column_names_and_a_third_is_set_aside(wine):
    (wine[:30] + 1).to_csv("odd.csv", index=False)
    first = vectors("wine.csv", ood=[Path("odd.csv")]).data
    assert [first.sets[role].count for role in ("val-ood:odd.csv", "test-ood:odd.csv")] == [10, 20]
    (wine[:30] + 1).drop(columns="label").iloc[:, ::-1].assign(note="text").to_csv("odd.csv", index=False)
    assert vectors("wine.csv", ood=[Path("odd.csv")]).data.info.key == first.info.key
    wine.drop(columns="hue").to_csv("odd.csv")
    with pytest.raises(BenchError, match=r"odd\.csv.*'hue'"):
        vectors("wine.csv", ood=[Path("odd.csv")])


@pytest.mark.parametrize("limit", ["SAMPLES", "FEATURES", "FEATURE_VALUES", "FEATURE_TABLE_BYTES", "CLASSES"])
def test_a_file_past_a_limit_is_refused(wine, limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(BenchError, match="the limit"):
        vectors("wine.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "odin"}, "pixels.*vectors"),
        ({"methods": "ae-dnn-gen"}, "The GAN makes images"),
        ({"backbone": "resnet18"}, "skip-mlp, mlp or linear"),
        ({"corruptions": True}, "cannot go with --corruptions"),
        ({"ood": "."}, "is a folder"),
        ({"labels": "wine.csv"}, "cannot go with --labels"),
    ],
)
def test_what_needs_images_is_refused_with_the_reason(wine, options, message):
    with pytest.raises(BenchError, match=message):
        planned(features="wine.csv", **options)
