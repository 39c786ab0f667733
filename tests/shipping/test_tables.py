"""A raw table from the run to its answers."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
from scipy.stats import binomtest

import bench
from bench.shipping.predict import predict_files
from tests.support import cli, mixed_rows, run, write

NEW = mixed_rows(200, seed=1)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("table")
    mixed_rows(900).set_index("joined").to_csv(home / "customers.csv", date_format="%d/%m/%Y")
    options = {"target": "churn", "methods": "ordinary", "epochs": 15, "workers": 0, "data": home / "data"}
    return run(features=home / "customers.csv", out=home / "out", **options)


@pytest.fixture(scope="module")
def model(results):
    return results.export(results.out / "model", max_error=0.05)


def probs(answers):
    return np.array([each.probs for each in answers])


def test_the_export_encodes_raw_rows_as_the_run_did(results, model):
    (done,) = results.runs
    answers = {each.file: each for each in model.predict(results.out.parent / "customers.csv")}
    tested = results.predictions("ordinary")
    np.testing.assert_allclose(probs(answers[name] for name in tested.ids), tested.probs, atol=1e-5)
    assert np.mean(tested.probs.argmax(1) == tested.labels) > 0.95
    assert sorted(each.suffix for each in (done.store.root / "model").iterdir()) == [".json", ".md", ".safetensors"]


def test_a_file_a_data_frame_and_dicts_get_the_same_answers(model):
    NEW.to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    expected = model.predict("new.csv")
    assert [each.id for each in expected] == NEW.customer_id.tolist()
    assert model.columns == ["joined", "age", "spend", "plan", "member"]
    records = json.loads(NEW.to_json(orient="records", date_format="iso"))
    forms = [
        NEW.set_index("customer_id"),
        NEW.to_dict("list"),
        NEW.to_dict(),
        pyarrow.table(NEW),
        records,
        NEW[model.columns].to_numpy(),
    ]
    for given in [*forms, NEW[model.columns].to_numpy().tolist()]:
        np.testing.assert_allclose(probs(model.predict(given, on_skip=pytest.fail)), probs(expected), atol=1e-5)
    for one in (records[3], NEW.iloc[3]):
        np.testing.assert_allclose(probs(model.predict(one)), probs(expected[3:4]), atol=1e-5)


def test_a_bad_row_is_unknown_and_fails_no_other(model):
    rows = {
        "70,50,pro,yes,2022-01-05": "reliable",
        "70,?,PRO,TRUE,2022-01-05": "reliable",
        "70,50,pro,yes,2099-01-05": "reliable",
        ",50,pro,yes,2022-01-05": "unknown",
        "70,50,platinum,yes,2022-01-05": "unknown",
        "70,lots,pro,yes,2022-01-05": "unknown",
        "70,50,pro,maybe,2022-01-05": "unknown",
        "70,50,pro,yes,someday": "unknown",
        "70,50,pro,yes,2022-01-05,surplus,more": "unknown",
        "70,50": "unknown",
    }
    notes = []
    answers = model.predict(write("new.csv", "\n".join(["age,spend,plan,member,joined", *rows])), on_skip=notes.append)
    assert [each.verdict for each in answers] == list(rows.values())
    assert [each.reason for each in answers[2:6]] == [
        "",
        "age is missing",
        "plan is a new category",
        "spend is unreadable",
    ]
    assert sorted(line for line in range(2, 12) for note in notes if f"line {line}" in note) == [6, 7, 8, 9, 10, 11]


def test_a_stray_cell_changes_no_other_row(model):
    rows = ["joined,age,spend,plan,member", "07/01/2022,70,7.925,pro,yes", "08/02/2022,25,7.775,pro,no"]
    strays = ["01/13/2022,70,8,pro,yes", '07/01/2022,"28,5",8,pro,yes', "14:00,70,8,pro,no", '07/01/2022,70,8,"pro,yes']
    alone, notes = model.predict(write("a.csv", "\n".join(rows))), []
    for stray in strays:
        *others, odd = model.predict(write("b.csv", "\n".join([*rows, stray])), on_skip=notes.append)
        np.testing.assert_allclose(probs(others), probs(alone), atol=1e-6)
        assert odd.verdict == "unknown" and "line 4" in notes.pop()
    american = model.predict(NEW.assign(joined=NEW.joined.dt.strftime("%m/%d/%Y")), on_skip=notes.append)
    assert {each.reason for each in american} == {"joined is unreadable"}


def test_a_broken_line_or_record_fails_no_other(model):
    lines = NEW[:3].to_json(orient="records", lines=True, date_format="iso").splitlines()
    header, *rows = NEW[:3].assign(notes='a, "b"').to_csv(index=False).splitlines()
    first, _, last = map(json.loads, lines)
    forms = [
        write("a.jsonl", "\n".join([lines[0], lines[1][:40], lines[2]])),
        write("a.csv", "\n".join([header, rows[0], f'"{rows[1]}', rows[2]])),
        [first, None, {key.upper(): value for key, value in last.items()}],
    ]
    expected = model.predict(NEW[:3])
    for given in forms:
        answers = model.predict(given, on_skip=len)
        np.testing.assert_allclose(probs(answers[::2]), probs(expected[::2]), atol=1e-6)
        assert (answers[1].verdict, answers[2].id) == ("unknown", expected[2].id)


def test_an_id_in_a_parquet_index_is_repeated_and_a_workbook_is_not_written(model):
    NEW[model.columns].set_axis(pd.RangeIndex(5, 205, name="customer_id")).to_parquet("new.parquet")
    assert [each.id for each in model.predict("new.parquet")] == list(map(str, range(5, 205)))
    with pytest.raises(bench.BenchError, match="xlsx"):
        predict_files(model, [Path("new.parquet")], "table", Path("answers.xlsx"))


def test_predict_repeats_the_id_and_counts_the_errors_beside_the_bound(model, capsys):
    NEW.assign(churn=NEW.churn.where(NEW.index % 4 > 0, "Left")).to_csv("new.csv", index=False)
    predict_files(model, [Path("new.csv")], "csv", None)
    printed = capsys.readouterr()
    table = pd.read_csv(io.StringIO(printed.out), dtype={"customer_id": str})
    assert table.customer_id.tolist() == NEW.customer_id.tolist()
    reliable = table.verdict == "reliable"
    wrong = int((table["class"] != NEW.churn.where(NEW.index % 4 > 0, "left"))[reliable].sum())
    found = model.errors(model.predict("new.csv"))
    assert (found.labelled, found.reliable, found.wrong) == (200, reliable.sum(), wrong)
    assert found.interval == pytest.approx(binomtest(wrong, int(reliable.sum())).proportion_ci())
    assert found.summary in printed.err
    assert found.warning and found.warning in printed.err
    assert not model.errors(model.predict(NEW)).warning


def test_the_card_opens_with_the_share_answered_and_its_errors(results, model):
    tested = set(results.predictions("ordinary").ids)
    found = model.errors(each for each in model.predict(results.out.parent / "customers.csv") if each.file in tested)
    opening = (results.out / "model" / "README.md").read_text().split("\n\n")[1]
    assert f"{found.reliable / found.labelled:.1%}" in opening
    assert f"{found.wrong} of {found.reliable}" in opening


@pytest.mark.slow
def test_onnx_takes_codes_and_gaps(results):
    runtime = pytest.importorskip("onnxruntime")
    model, session = results.export("model", onnx=True), runtime.InferenceSession("model/model.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    codes = {key: code for code, key in enumerate(about["fields"][3]["categories"])}
    days = (NEW.joined - pd.Timestamp(0)).dt.days
    parts = [days, NEW.joined.dt.month, NEW.joined.dt.day_of_week, 0 * days]
    parts += [NEW.age, NEW.spend, NEW.plan.map(codes), NEW.member]
    got, verdicts = session.run(["probs", "verdict"], {"x": np.column_stack(parts).astype("f4")})
    answers = model.predict(NEW)
    np.testing.assert_allclose(got, probs(answers), atol=1e-5)
    assert [["reliable", "ambiguous", "unknown"][each] for each in verdicts] == [each.verdict for each in answers]


@pytest.fixture
def tables():
    return Path(os.environ.get("BENCH_TEST_TABLES") or pytest.skip("needs BENCH_TEST_TABLES"))


ADULT = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,capital-gain,"
    "capital-loss,hours-per-week,native-country,income"
)


@pytest.mark.slow
def test_adult_from_its_raw_files_is_as_good_as_trees(tables):
    files = {"features": tables / "adult_train.csv.gz", "test": tables / "adult_test.csv.gz"}
    results = bench.run(**files, columns=ADULT, target="income", out="out", tracking="none", quiet=True)
    model = results.export("model", max_error=0.05)
    row = results.table().loc[json.loads(Path("model/model.json").read_text())["row"]]
    found = model.errors(model.predict(files["test"]))
    print(row, found.summary)
    assert found.labelled == 16_281
    assert row.accuracy >= 0.865 and row.nll <= 0.29
    assert found.reliable / found.labelled >= 0.7 and found.interval[0] <= 0.05


@pytest.mark.slow
def test_the_penguins_need_only_their_target(tables):
    assert cli("run", "--features", tables / "penguins.csv", "--target", "species")[0] == 0
    assert cli("export", "runs/penguins")[0] == 0
    assert cli("predict", "runs/penguins/model", tables / "penguins.csv", "--out", "answers.csv")[0] == 0
    assert (pd.read_csv("answers.csv")["class"] == pd.read_csv(tables / "penguins.csv").species).mean() > 0.97
