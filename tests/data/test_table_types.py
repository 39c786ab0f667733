"""Tables as people have them: their formats, their columns' types and roles, and what is fitted on them."""

import datetime
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import OneHotEncoder

from bench import BenchError, Role
from bench.common import limits
from bench.common.date_cells import dates_of, day_first_in
from bench.data.kinds.vectors import VectorKind
from bench.data.kinds.vectors.inference import field_for
from bench.data.own.listing import OwnData
from bench.data.own.pair import load_own
from bench.data.own.roles import ColumnRoles
from bench.data.resizing import Resize
from bench.data.sets import SetCache
from bench.training.batches import Batches
from tests.support import mixed_rows, write

TABLE = mixed_rows(120)
ROLES = ColumnRoles("churn")


def loaded(given, roles=ROLES, **others):
    if isinstance(given, pd.DataFrame):
        given.to_csv(given := "table.csv", index=False)
    return load_own(
        VectorKind, OwnData(Path(given), noun="sample", roles=roles, **others), Resize(), SetCache(Path("cache"))
    )


def fingerprints(own):
    return {role: each.fingerprint for role, each in own.data.sets.items()}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    TABLE.to_csv(folder / "table.csv", index=False)
    return load_own(VectorKind, OwnData(folder / "table.csv", roles=ROLES), Resize(), SetCache(folder / "cache"))


def test_each_column_gets_its_role_and_type(clean):
    kind = clean.data.info.kind
    types = {"age": "number", "spend": "number", "plan": "category", "member": "boolean", "joined": "date"}
    assert {each.name: each.type for each in kind.fields} == types
    assert (kind.fields[2].categories, kind.roles.id) == (["007", "basic", "pro"], "customer_id")
    assert [kind.columns[at] for at in kind.gaps] == ["spend", "plan"]
    assert [name for name, *_ in clean.reader.column_uses] == list(TABLE)


def workbook(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame([["About this export"]]).to_excel(book, sheet_name="Notes", index=False, header=False)
        TABLE.to_excel(book, sheet_name="Rows", index=False, startrow=2, startcol=1)


def as_a_german_spreadsheet(name):
    shown = TABLE.assign(spend=TABLE.spend.map("{:.2f} €".format, na_action="ignore").str.replace(".", ","))
    shown = shown.assign(member=TABLE.member.map({True: "YES", False: "no"}), plan=TABLE.plan.str.upper())
    shown.to_csv(name, sep=";", index=False, na_rep="?", date_format="%d.%m.%y", encoding="cp1252")


SAVED = {
    **dict.fromkeys(("a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip"), lambda name: TABLE.to_csv(name, index=False)),
    "a.parquet": TABLE.astype({"plan": "category"}).to_parquet,
    "a.feather": TABLE.convert_dtypes().to_feather,
    "a.jsonl": lambda name: TABLE.to_json(name, orient="records", lines=True, date_format="iso"),
    "a.json": lambda name: TABLE.to_json(name, orient="records", indent=1, date_format="iso"),
    "a.xlsx": workbook,
    "german.csv": as_a_german_spreadsheet,
    "american.tsv": lambda name: TABLE[::-1].to_csv(name, sep="\t", na_rep="NULL", date_format="%m/%d/%Y %I:%M %p"),
    "worded.csv": lambda name: TABLE.to_csv(name, na_rep="#N/A", date_format="%d-%b-%y"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_and_spelling_gives_the_same_sets(clean, name):
    SAVED[name](name)
    assert fingerprints(loaded(name)) == fingerprints(clean)


def test_a_file_without_a_header_and_a_test_file_with_full_stops_after_its_labels():
    expected = loaded(TABLE.assign(split=["train"] * 90 + ["test"] * 30))
    TABLE[:90].to_csv("train.data", index=False, header=False)
    write("test.data", "|a note\n" + TABLE[90:].assign(churn=TABLE.churn + ".").to_csv(index=False, header=False))
    own = loaded("train.data", ColumnRoles("churn", columns=list(TABLE)), test=Path("test.data"))
    assert fingerprints(own) == fingerprints(expected)
    assert {Path(line["file"]).name.partition(":")[0] for line in own.lines() if line["set"] == "test"} == {"test.data"}
    for roles in (ROLES, ColumnRoles("churn", columns=list(TABLE)[1:])):
        with pytest.raises(BenchError, match="--columns"):
            loaded("train.data", roles)


def test_the_options_give_columns_their_roles():
    table = TABLE.assign(
        shop=np.arange(120) // 4, group=np.resize(["A", "B", "0"], 120), split=np.resize([1.5, 2], 120)
    )
    own = loaded(table, ColumnRoles("CHURN", id="age", group="Shop", ignore=["joined", "split"]))
    assert [each.name for each in own.data.info.kind.fields] == ["spend", "plan", "member", "group"]
    lines = pd.DataFrame(own.lines())
    assert lines.groupby((lines.file.str.rpartition(":")[2].astype(int) - 2) // 4).set.nunique().max() == 1


def test_all_problems_come_in_one_message():
    table = TABLE.astype(object).assign(split="train", weight=[f"{n / 3:.1f} kg" for n in range(120)])
    table.loc[3, "age"], table.loc[5, "joined"], table.loc[7, "split"] = "forty", "2024-13-45", "trian"
    with pytest.raises(BenchError) as error:
        loaded(table)
    found = str(error.value).splitlines()[1:]
    facts = [("line 9", "'trian'"), ("line 5", "'forty'"), ("line 7", "'2024-13-45'"), ("line 2", "'0.0 kg'")]
    assert [all(fact in line for fact in each) for line, each in zip(found, facts, strict=True)] == [True] * 4


def test_a_row_that_lacks_a_cell_is_not_one_with_a_gap():
    rows = [f"{'ab'[n % 2]},{n}.5,{n}.25" for n in range(40)]
    assert len(list(loaded(write("a.csv", "\n".join(["churn,x,y", *rows, "a,3.5,"]))).lines())) == 41
    with pytest.raises(BenchError, match="line 42"):
        loaded(write("b.csv", "\n".join(["churn,x,y", *rows, "a,3.5"])))


def test_a_workbook_with_two_tables_is_refused():
    with pd.ExcelWriter("a.xlsx") as book:
        for year in ("2023", "2024"):
            TABLE.to_excel(book, sheet_name=year)
    with pytest.raises(BenchError, match="2023 and 2024"):
        loaded("a.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "1", "2", "3+"] * 5, "category"),
        (["$", "$$", "$$$"] * 5, "category"),
        (["Yes", "no", "?"] * 5, "boolean"),
        (["12%", "7.5 %", "NA"] * 5, "number"),
        ([f"{n}.5" for n in range(12)] + ["n.d."] * 8, "number"),
        (["18-25", "26-35", "36-45"] * 5, "category"),
        (["1.2.10", "1.3.2"] * 5, "category"),
        (["2014-12", "Dec-14", "March 2015"] * 5, "date"),
        ([f"2024-01-{n:02}" for n in range(1, 29)] + ["never"] * 60, "date"),
        ([f"USD {n}.25" for n in range(30)] * 3, "number"),
        (["1", "2", "-", "."] * 5, "number"),
        (["09:30", "5:15 PM"] * 5, "date"),
        (["[0.5, 1]", "[ 2.  -1e-3]"] * 5, "embedding"),
        ([f"Passenger number {n}" for n in range(30)], None),
        (["NA", ""] * 5, None),
    ],
)
def test_a_column_of_text_has_the_type_of_its_cells(cells, expected):
    assert getattr(field_for("a", pd.Series(cells)), "type", None) == expected


@pytest.mark.parametrize(
    "cells",
    [
        [
            "2024-03-04T17:30:00.250+02:00",
            "2024/3/4 17:30",
            "04.03.2024 17:30",
            "Mar 4, 2024 5:30 PM",
            "4 March 2024 17:30",
        ],
        ["04/03/2024 17:30", "4/3/24 5:30 pm", "25/03/2024"],
        ["03-04-2024 17:30", "3/4/24, 17:30:00", "03/25/2024"],
    ],
)
def test_a_date_is_read_in_any_spelling(cells):
    column, when = pd.Series(cells), datetime.datetime(2024, 3, 4, 17, 30, tzinfo=datetime.UTC)
    parts, wrong = dates_of(column, day_first_in(column))
    shown = [":" in each for each in cells]
    np.testing.assert_allclose(parts[shown], [[when.timestamp() / 86400, 3, when.weekday(), 17.5]] * sum(shown))
    assert not wrong.any()


def test_a_month_is_its_first_day():
    days = dates_of(pd.Series(["2014-12", "Dec-14", "December 2014"]), None)[0][:, 0]
    assert days.tolist() == [(datetime.date(2014, 12, 1) - datetime.date(1970, 1, 1)).days] * 3


def test_a_merged_cell_holds_for_each_of_its_rows():
    table = TABLE.sort_values("churn")
    table.set_index(["churn", "customer_id"]).to_excel("merged.xlsx")
    assert fingerprints(loaded("merged.xlsx")) == fingerprints(loaded(table))


def test_a_row_of_totals_that_sums_the_labels_too_is_no_sample():
    table = TABLE.assign(churn=(TABLE.churn == "left").astype(int))
    totals = table[["age", "spend", "churn"]].sum().to_frame().T.assign(plan="Total")
    own = loaded(pd.concat([table, totals]))
    assert (own.data.info.class_names, len(list(own.lines()))) == (["0", "1"], len(table))


def test_amounts_are_no_classes():
    with pytest.raises(BenchError, match="classes"):
        loaded(pd.concat([TABLE[:60], TABLE[:40], TABLE[:40]]), ColumnRoles("spend"))


@pytest.mark.parametrize("cells", [["03/04/2024", "05/06/2024"], ["25/04/2024", "04/25/2024"]])
def test_the_order_of_day_and_month_is_not_guessed(cells):
    with pytest.raises(BenchError, match="'joined'"):
        loaded(TABLE.assign(joined=np.resize(cells, 120)))


def test_nothing_is_fitted_on_the_test_rows():
    table = TABLE.assign(split=["train"] * 90 + ["test"] * 30)
    other = table.copy()
    other.loc[90:, ["age", "plan", "churn"]] = np.nan, "aaa new", "left"
    first, second = (loaded(each).data for each in (table.assign(plan=other.plan), other))
    assert first.info.kind.to_json() == second.info.kind.to_json()
    assert first.info.kind.fields[2].categories == ["007", "basic", "pro"]
    assert second.sets[Role.TEST].extras()["out_of_range"].all()


def test_a_batch_has_the_numbers_then_one_hot_codes_then_ramps(clean):
    train, encoding = clean.data.sets[Role.TRAIN], clean.data.info.kind.encoding
    rows = TABLE.iloc[[int(line["file"].rpartition(":")[2]) - 2 for line in clean.lines() if line["set"] == "train"]]
    x = next(Batches.of(train, torch.device("cpu")).batches()).flatten(1).numpy()
    numbers, levels, ramps = np.split(x, np.cumsum([len(encoding.passed), len(encoding.levels)]), 1)
    np.testing.assert_allclose(
        numbers[:, 1], ((rows.spend - rows.spend.mean()) / rows.spend.std(ddof=0)).fillna(0), atol=1e-5
    )
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(rows[["plan"]].astype(object))
    one_hot = np.insert(one_hot, 3, rows.spend.isna(), 1)
    np.testing.assert_allclose(levels, one_hot - one_hot.mean(0), atol=1e-6)
    # The ramps between the quantiles, each times its width, add up to the number again.
    ages = [(at, end - start) for at, (column, start, end, _) in enumerate(encoding.ramps) if column == 0][:8]
    np.testing.assert_allclose(sum(ramps[:, at] * width for at, width in ages), numbers[:, 0], atol=1e-5)


def test_outliers_are_rows_of_the_table(clean):
    train = clean.data.sets[Role.TRAIN].samples()
    made = np.concatenate(list(VectorKind.outliers(train, 600, 0)))[:, 0, 0]
    assert set(made[:, 2]) == set(train[:, 0, 0, 2])
    assert np.abs(made[made != made.min()]).max() < 50


def test_an_embedding_keeps_its_angles_as_a_list_and_as_columns():
    random = np.random.RandomState(0)
    vectors = (random.randn(120, 64) * random.uniform(0.2, 2, 64) + random.rand(64)).astype("f4")
    labels = TABLE[["churn"]]
    labels.assign(e=list(vectors)).to_parquet("lists.parquet")
    for given in ("lists.parquet", labels.assign(e=vectors.tolist()), labels.join(pd.DataFrame(vectors))):
        kind = loaded(given).data.info.kind
        assert kind.encoding is None
        np.testing.assert_allclose(kind.standardise(vectors) * kind.std[0], vectors, atol=1e-5)
    unlike = loaded(labels.join(pd.DataFrame(vectors * np.geomspace(1e-3, 1e3, 64)))).data.info.kind
    assert not unlike.embedded


def test_input_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", 2)
    with pytest.raises(BenchError, match="'plan' has 3"):
        loaded(TABLE)
    Path("long.csv.gz").write_bytes(gzip.compress(b"a,churn\n" + b"1,x\n" * (limits.SAMPLES + 1)))
    with pytest.raises(BenchError, match="5,000,000"):
        loaded("long.csv.gz")
