"""Which columns and rows of a file of vectors are data, and what their cells mean. Nothing here trains."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import BenchError
from bench.data.kinds.vectors.fields import Field
from bench.data.kinds.vectors.files import table_chunks
from bench.data.kinds.vectors.reader import VectorReader
from bench.data.own.listing import OwnData, Part
from bench.data.own.roles import ColumnRoles
from bench.data.sets import SetCache
from tests.support import write

ROWS = 600
RANDOM = np.random.RandomState(0)
NOISE = pd.DataFrame(RANDOM.randn(ROWS, 3).round(4), columns=list("abc")).assign(label=np.repeat(list("pqr"), 200))


def reader(given, **others):
    """With its vectors fitted to all rows."""
    if isinstance(given, pd.DataFrame):
        given.to_csv(given := "table.csv", index=False)
    made = VectorReader(OwnData(Path(given), noun="sample", **others), SetCache(Path("cache")))
    made.fit(Part("", made.labelled, made.labelled.rows))
    return made


def values_in(made):
    return np.concatenate(list(made.labelled.source.parts(np.sort(made.labelled.rows))))


def predicted(text, columns):
    """The values that `predict` reads, and the lines that it skips."""
    table = ColumnRoles().further_table(write("new.csv", text), columns, labelled=False)
    chunks = list(table_chunks(table, list(map(Field, columns)), ColumnRoles(), labelled=False))
    return np.concatenate([each.values for each in chunks]).tolist(), [n for each in chunks for n in each.totals]


IDENTIFIERS = {
    "SampleID": np.arange(1, ROWS + 1),
    "patient_id": np.arange(ROWS) // 30,
    "Customer-Id": RANDOM.randint(10**9, size=ROWS),
    "userid": np.arange(ROWS) // 7,
    "Sample code number": RANDOM.randint(10**6, size=ROWS),
    "Ticket no.": RANDOM.randint(10**9, size=ROWS),
    "running": np.arange(ROWS) + 20_240_000_000,
    "shuffled": RANDOM.permutation(ROWS),
    "in tens": 10.0 * np.arange(ROWS),
    "with gaps": np.sort(RANDOM.choice(10 * ROWS, ROWS, replace=False)),
    "in each class": np.arange(ROWS) % 200,
    "tube": [f"S{n:04}" for n in range(ROWS)],
    "target": np.arange(ROWS) // 200,
    "class_code": np.arange(ROWS) // 200,
}
FEATURES = {
    "age": np.sort(RANDOM.randint(17, 91, ROWS)),
    "fnlwgt": RANDOM.randint(12_000, 1_500_000, ROWS),
    "x": np.sort(RANDOM.randn(ROWS)),
    "price": np.sort(RANDOM.choice(10**7, ROWS, replace=False)),
    "depth": np.linspace(0, 1, ROWS),
    "hour": np.arange(ROWS) % 24,
    "humid": RANDOM.randint(100, size=ROWS),
    "refractive_index": RANDOM.rand(ROWS),
    "atomic number": RANDOM.randint(1, 93, ROWS),
    "class": RANDOM.randint(1, 4, ROWS),
    "state_ID": RANDOM.randint(2, size=ROWS),
    "keep_id": np.arange(ROWS),
}


def test_an_identifier_is_no_feature_and_a_measurement_is():
    clean, made = reader(NOISE.assign(**FEATURES)), reader(pd.DataFrame(IDENTIFIERS).join(NOISE).assign(**FEATURES))
    assert made.vectors.columns == [*"abc", *FEATURES]
    np.testing.assert_array_equal(values_in(made), values_in(clean))
    np.testing.assert_array_equal(made.labelled.source.contents, clean.labelled.source.contents)
    assert [name for name in IDENTIFIERS if name not in made.labelled.remarks[0]] == []


def test_a_column_that_maps_one_to_one_to_the_label_stays_and_is_named():
    code = np.arange(ROWS) // 200
    others = {"keep_code": code, "shared": code // 2, "nearly": np.roll(code, 1), "constant": 1}
    made = reader(NOISE.assign(**{"Species code": code + 1, "dose": code / 3}, **others))
    (remark,) = made.labelled.remarks
    assert [name for name in made.vectors.columns if repr(name) in remark] == ["Species code", "dose"]


@pytest.mark.parametrize("index", [["when"], [None], ["when", "label"]])
def test_a_parquet_index_is_no_feature(index):
    frame = NOISE.assign(when=FEATURES["x"]).set_index([name or "when" for name in index]).rename_axis(index)
    frame.to_parquet("table.parquet")
    assert reader("table.parquet").vectors.columns == list("abc")


def test_a_running_number_in_an_array_is_left_out_of_later_arrays_too():
    x = np.insert(NOISE[list("abc")].to_numpy(), 1, np.arange(ROWS), 1)
    np.savez("table.npz", x=x, y=NOISE.label.to_numpy(str))
    np.save("other.npy", x[:5])
    made = reader("table.npz")
    other = next(made.unlabelled(Path("other.npy")).source.parts(np.arange(5)))
    assert made.vectors.columns == ["x0", "x2", "x3"]
    np.testing.assert_array_equal(other, NOISE[list("abc")][:5].to_numpy("f4"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n950;0,5\n1.200;1,5\n12.500;2,25", [[950, 0.5], [1200, 1.5], [12500, 2.25]]),
        ('a,b\n"1,200",0.5\n950,1.250', [[1200, 0.5], [950, 1.25]]),
        ("a;b\n1.234.567;1.200", [[1234567, 1200]]),
        ("a;b\n1\u00a0200,5;1,250", [[1200.5, 1.25]]),
        ("a\tb\n1'200.5\t−1.250", [[1200.5, -1.25]]),
        ("a,b\n1.200,3\n12.500,4", [[1.2, 3], [12.5, 4]]),
        ("a,b\n1.234,3\n5,4", [[1.234, 3], [5, 4]]),
        ("a;b\n1,200;3", [[1.2, 3]]),
    ],
)
def test_any_cell_shows_the_decimal_mark_of_all(text, expected):
    assert predicted(text, ["a", "b"])[0] == expected


@pytest.mark.parametrize("rows", ["950;1\n1.200;2", "999;1\n1,234;2", '950,1\n"1,200",2', "950,1\n1.200,2"])
def test_a_mark_that_no_cell_explains_is_not_guessed(rows):
    with pytest.raises(BenchError, match="line 3: the column 'a'"):
        predicted(f"a{';' if ';' in rows else ','}b\n{rows}", ["a", "b"])


@pytest.mark.slow
def test_the_decimal_mark_may_show_only_in_the_last_part_of_a_file():
    # So wide a table is read 524 rows at a time.
    header, rest = ";".join(["a", "b", *(f"c{n}" for n in range(1998))]), ";" * 1998
    values, _ = predicted("\n".join([header, *[f"1.200;1{rest}"] * 600, f"950;0,5{rest}"]), ["a", "b"])
    assert values == [[1200, 1]] * 600 + [[950, 0.5]]


def numbers_in(frame, vectors):
    """What `predict` reads, before it is scaled."""
    return vectors.restore(np.concatenate([each.values[0] for each in vectors.read_new(frame, (), pytest.fail)]))


def test_text_in_a_data_frame_is_read_as_in_a_file():
    frame = pd.DataFrame({"a": ["950", "1.200", None], "b": ["0,5", "inf", "NA"]})
    read = numbers_in(frame, reader(NOISE.drop(columns="c")).vectors)
    np.testing.assert_allclose(read, [[950, 0.5], [1200, np.inf], [np.nan, np.nan]], 1e-6)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1.0", "+1", "1.000000000000000000e+00", "-1", "-1.00", "0", "-0.0"], ["-1", "0", "1"]),
        (["1.0", "2.0"], ["1", "2"]),
        (["0.5", "0.5", "0.50", "7", "007", "20", "2E1"], ["0.5", "007", "20", "2E1", "7"]),
        (["2.1", "2.9", "2.10"], ["2.1", "2.10", "2.9"]),
    ],
)
def test_a_number_is_one_class_and_a_code_stays_text(labels, classes):
    assert reader(NOISE.assign(label=np.resize(labels, ROWS))).labelled.classes == classes


def test_logit_columns_and_shifted_labels_find_their_class_in_any_spelling():
    frame = NOISE.set_axis(["logit_2.0", "logit_1", "logit_3.0", "label"], axis=1)
    frame.assign(label=np.resize(["1", "2.00", "3"], ROWS)).to_csv("shifted.csv", index=False)
    made = reader(frame.assign(label=np.resize([1.0, 2.0], ROWS)))
    assert made.vectors.logits == ["2", "1", "3"]
    assert made.shifted(Path("shifted.csv"), made.labelled.classes).names[:3].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize(("labels", "second"), [([0, 1], "1"), ([9, 10], "10"), (["spam", "ham"], "spam")])
def test_one_logit_in_an_array_is_the_second_classes(labels, second):
    np.savez("table.npz", logits=NOISE.a, y=np.resize(labels, ROWS))
    np.savez("few.npz", logits=[0.25, 0.5])
    made = reader("table.npz")
    assert made.vectors.logits == [second]
    assert next(made.unlabelled(Path("few.npz")).source.parts(np.arange(2))).tolist() == [[0.25], [0.5]]


def test_one_logit_serves_only_for_two_classes():
    frame = NOISE.rename(columns={"a": "logit_p"})
    assert reader(frame, hold_out=["r"]).vectors.logits == ["p"]
    with pytest.raises(BenchError):
        reader(frame)


def test_columns_of_probabilities_are_a_model_if_they_name_the_classes():
    probs = np.random.RandomState(0).dirichlet(np.ones(3), ROWS)
    frame = NOISE.assign(**dict(zip(["Prob_r", "prob_P", "proba_q"], probs.T, strict=True)))
    vectors = reader(frame).vectors
    weight, bias = vectors.logit_head(list("pqr"))
    logits = vectors.standardise(frame[vectors.columns].to_numpy("f4")) @ weight.T + bias
    np.testing.assert_allclose(np.exp(logits), probs[:, [1, 2, 0]], atol=1e-5)
    assert reader(NOISE.assign(prob_rain=probs[:, 0], keep_prob_p=probs[:, 1])).vectors.logits == []
    with pytest.raises(BenchError, match="prob_P"):
        reader(frame.assign(prob_P=frame.a))


def test_a_class_with_logits_cannot_be_held_out():
    with pytest.raises(BenchError, match="held out"):
        reader(NOISE.set_axis(["logit_p", "logit_q", "logit_r", "label"], axis=1), hold_out=["r"])


SUMS = NOISE[list("abc")].sum().round(4).to_dict()


@pytest.mark.parametrize(
    "closing",
    [
        [SUMS | {"label": "Total"}],
        [SUMS | {"a": "Grand total:"}],
        [SUMS | {"id": "Summe"}, {name: each / ROWS for name, each in SUMS.items()} | {"id": "Average"}],
        [SUMS],
        [{"id": "TOTAL", "a": 12.5}],
    ],
)
def test_totals_are_skipped_in_training_and_in_predict(closing):
    frame = pd.concat([NOISE.assign(id=range(ROWS)), pd.DataFrame(closing)])
    made, expected = reader(frame), NOISE[list("abc")].to_numpy()
    assert (made.labelled.classes, made.labelled.skipped) == (list("pqr"), {})
    assert "602" in made.labelled.remarks[0]
    np.testing.assert_array_equal(values_in(made), expected.astype("f4"))
    values, skipped = predicted(frame.to_csv(index=False), list("abc"))
    np.testing.assert_allclose(values, expected)
    assert skipped == [602, 603][: len(closing)]


def test_subtotals_are_skipped():
    text = "site,a,b\nx,1,2\nx,3,4\nx Total,4,6\ny,5,6\ny,7,8\ny Total,12,14\nGrand Total,16,20"
    assert predicted(text, ["a", "b"]) == ([[1, 2], [3, 4], [5, 6], [7, 8]], [4, 7, 8])


def test_a_class_named_total_and_a_chance_sum_are_samples():
    assert len(reader(NOISE.assign(label=np.resize(["average", "partial", "total"], ROWS))).labelled.rows) == ROWS
    assert predicted("a,b\n1,0\n0,1\n1,1", ["a", "b"]) == ([[1, 0], [0, 1], [1, 1]], [])


def test_a_header_cell_may_run_over_two_lines():
    frame = NOISE.rename(columns={"a": "length\n(cm)"})
    made = reader(frame)
    assert (made.vectors.columns, made.labelled.source.name(0)) == (["length (cm)", "b", "c"], f"{made.path}:3")
    np.testing.assert_array_equal(values_in(made), NOISE[list("abc")].to_numpy("f4"))
    np.testing.assert_allclose(numbers_in(frame, made.vectors), NOISE[list("abc")], atol=1e-6)


@pytest.mark.slow
def test_a_line_may_be_longer_than_the_limit_of_pythons_csv_module():
    names = [f"a long name of the column {n}" for n in range(5000)]
    assert predicted(f"{','.join(names)}\n{','.join('7' * 5000)}", names[:1]) == ([[7]], [])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda name: Path(name).write_bytes(gzip.compress(NOISE.to_csv().encode()))),
        *((f"a.{suffix}", NOISE.to_pickle) for suffix in ("xlsx", "parquet", "feather", "jsonl", "numbers")),
        *((f"a.csv.{suffix}", NOISE.to_parquet) for suffix in ("gz", "bz2", "xz", "zst", "zip")),
        ("a.csv.gz", lambda name: Path(name).write_bytes(gzip.compress(NOISE.to_csv().encode())[:-99])),
        ("a.pkl", NOISE.to_pickle),
    ],
)
def test_a_file_that_is_not_what_its_suffix_says_is_refused_without_its_bytes(name, save):
    save(name)
    with pytest.raises(BenchError, match=name) as error:
        reader(name)
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 400 + 2 * len(str(Path.cwd()))


def unknown(vectors, rows):
    return vectors.out_of_range(vectors.standardise(np.array(rows, "f4"))).tolist()


def test_any_other_value_in_a_column_that_was_constant_is_unknown():
    vectors = reader(NOISE.assign(five=5, tenth=0.1, never=0, once=np.arange(ROWS) == 7)).vectors
    rows = [[5, 0.1, 0, 0], [5, 0.1, 0, 1], [500, 0.1, 0, 0], [6, 0.1, 0, 0], [5, 0.11, 0, 0], [5, 0.1, 1, 0]]
    assert unknown(vectors, np.pad(rows, [(0, 0), (3, 0)])) == [False, False, True, True, True, True]


def test_among_word_counts_an_unseen_word_is_ordinary():
    counts = np.random.RandomState(0).poisson(2 / np.arange(1, 1001), (400, 1000))
    np.savez("words.npz", x=counts[:200], y=np.arange(200) % 2)
    vectors, unseen = reader("words.npz").vectors, ~counts[:200].any(0)
    assert counts[200:, unseen].any(1).mean() > 0.5
    assert np.mean(unknown(vectors, counts[200:])) < 0.03
    assert unknown(vectors, [500 * unseen]) == [True]
