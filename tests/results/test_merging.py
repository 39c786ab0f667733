"""`results.csv` read back, alone and merged."""

from pathlib import Path

import pandas as pd
import pytest

from bench import BenchError, Results


@pytest.fixture
def text(small_demo):
    return (small_demo.out / "report/results.csv").read_text()


def read(*sources):
    return Results(Path("out"), [Path(each) for each in sources]).frame


def test_a_table_gives_back_the_folders_frame(small_demo):
    pd.testing.assert_frame_equal(read(small_demo.out / "report/results.csv"), small_demo.frame)


def test_a_table_of_format_2_gets_the_columns_that_it_lacks(small_demo):
    added = ["flag", "family", "of_paper", "input"]
    small_demo.frame.drop(columns=added).assign(format=2).to_csv("old.csv", index=False)
    pd.testing.assert_frame_equal(read("old.csv"), small_demo.frame)


def test_a_table_says_what_its_rows_and_pairs_are_whatever_their_names(small_demo):
    small_demo.frame.assign(pair="renamed", params="{}").to_csv("renamed.csv", index=False)
    (ours,), (theirs,) = Results(Path("out"), [Path("renamed.csv")]).comparisons, small_demo.comparisons
    assert ours.data.of_paper
    assert [row.family for row in ours.rows] == [row.family for row in theirs.rows]


def test_parts_merge_and_a_run_in_two_of_them_counts_once(small_demo):
    frame = small_demo.frame
    frame[frame.seed == 0].to_csv("a.csv", index=False)
    frame[(frame.seed == 1) | (frame.method == "edl")].to_csv("b.csv", index=False)
    pd.testing.assert_frame_equal(read("a.csv", "b.csv"), frame)
    pd.testing.assert_frame_equal(read("a.csv", small_demo.out, "b.csv"), frame)


def test_sources_that_disagree_about_a_run_are_named(small_demo):
    frame = small_demo.frame
    frame.to_csv("same.csv", index=False)
    frame.query("method == 'edl' and seed == 1 and metric == 'ece'").assign(value=0.0).to_csv("other.csv", index=False)
    assert Results(Path("out"), [small_demo.out, Path("same.csv")]).conflicts == []
    assert Results(Path("out"), [Path("other.csv"), Path("same.csv")]).conflicts == ["edl on digits, seed 1"]


def test_a_missing_seed_in_a_later_part_does_not_hide_a_finished_one(small_demo):
    small_demo.frame.assign(status="missing", value=None).to_csv("later.csv", index=False)
    assert set(read(small_demo.out, "later.csv").status) == {"done"}


def test_the_code_given_last_counts_and_is_not_pooled_with_the_older(small_demo):
    edl = small_demo.frame.query("method == 'edl' and metric == 'accuracy'")
    edl.to_csv("old.csv", index=False)
    edl[edl.seed == 0].assign(code="new", value=0.5).to_csv("new.csv", index=False)
    merged = read("old.csv", "new.csv").query("selection == 'paper'")
    assert (merged.status.tolist(), merged.value.dropna().tolist()) == (["done", "missing"], [0.5])


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "index": True},
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(small_demo, options):
    small_demo.frame.rename(columns=str.title).to_csv("saved.csv", **{"index": False} | options)
    pd.testing.assert_frame_equal(read("saved.csv"), small_demo.frame)


def test_a_title_and_empty_rows_are_passed_over(small_demo, text):
    Path("titled.csv").write_text("My results\n\n" + text.replace("\n", "\n,,,\n", 3))
    pd.testing.assert_frame_equal(read("titled.csv"), small_demo.frame)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"value": "95%"}, "line 2: the value '95%'"),
        ({"value": 953}, "line 2: the value '953'.* accuracy"),
        ({"metric": "f1"}, "line 2: the metric 'f1'"),
        ({"params": "lam=1"}, "line 2: the params 'lam=1'"),
        ({"seed": 0}, "line 2: the value"),
        ({"value": None}, "line 2: the value ''"),
        ({"run": "same"}, r"line \d+: the seed '1' .*line 2\b"),
        ({"flag": "odd"}, "line 2: the flag 'odd'"),
        ({"family": "odd"}, "line 2: the family 'odd'"),
        ({"input": "odd"}, "line 2: the input 'odd'"),
        ({"format": 4}, "format 4"),
    ],
)
def test_a_faulty_table_is_refused_by_line(small_demo, changes, message):
    small_demo.frame.assign(**changes).to_csv("faulty.csv", index=False)
    with pytest.raises(BenchError, match=message):
        read("faulty.csv")


def test_a_lacking_column_is_named(small_demo):
    small_demo.frame.drop(columns="recipe").to_csv("narrow.csv", index=False)
    with pytest.raises(BenchError, match="recipe"):
        read("narrow.csv")
