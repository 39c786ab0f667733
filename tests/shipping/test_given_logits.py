"""A model's logits as servers write them, and broken cells, from the run to the answers."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax

import bench
from bench.data.kinds.vectors import VectorKind
from bench.data.own.listing import OwnData
from bench.data.own.pair import load_own
from bench.data.resizing import Resize
from bench.data.sets import SetCache
from bench.plugins.registry import Registry
from bench.shipping.predict import write_answers
from bench.workflows.export import Choice, export
from tests.support import run

CLASSES, LOWEST = ["-1", "0", "1", "2"], float(np.finfo("f4").min)
COLUMNS = [f"logit_{name}" for name in CLASSES]


def server(count, seed=0):
    """Calibrated logits, and their labels."""
    random = np.random.RandomState(seed)
    labels = random.randint(4, size=count)
    return 2.5 * (random.randn(count, 4) + 2.5 * np.eye(4)[labels]), labels


def masked(logits):
    logits, rows = logits.copy(), np.arange(0, len(logits), 10)
    logits[rows, logits[rows].argmin(1)] = np.resize([LOWEST, -1e9, -np.inf, -1e4, -1e308], len(rows))
    return logits


def table(logits, labels):
    return pd.DataFrame(logits, columns=COLUMNS).assign(label=np.array(CLASSES)[labels])


def loaded(logits, labels, **others):
    table(logits, labels).to_csv("logits.csv", index=False)
    return load_own(VectorKind, OwnData(Path("logits.csv"), noun="sample", **others), Resize(), SetCache(Path("cache")))


def restored(vectors, values):
    """The logits that the row `ordinary` has, and whether they are out of range."""
    with np.errstate(over="ignore"):
        values = values.astype("f4")
    standard = vectors.standardise(values)
    np.testing.assert_allclose(vectors.standardise(torch.from_numpy(values)), standard, atol=1e-5)
    beyond = vectors.out_of_range(standard).tolist()
    assert vectors.out_of_range(torch.from_numpy(standard)).tolist() == beyond
    return standard * np.float32(vectors.std) + np.float32(vectors.mean), beyond


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home, (logits, labels) = tmp_path_factory.mktemp("logits"), server(1500)
    split = np.resize(["train", "val", "test"], len(labels))
    frame = table(masked(logits), labels).assign(split=split, SampleID=range(len(labels)))
    frame.to_csv(home / "logits.csv", index=False)
    return run(out=home / "out", features=home / "logits.csv", methods="ordinary,mahalanobis,dropout", epochs=60)


@pytest.fixture(scope="module")
def model(results):
    return export(results.out, Choice("ordinary"), results.out.parent / "model", Registry()).folder


def test_masked_logits_are_scored_as_given_and_wreck_no_other_row(results):
    logits, labels = (each[2::3] for each in server(1500))
    accuracy = {row.name: row.mean("accuracy", "id-only") for row in results.comparisons[0].rows}
    expected = np.mean(logits.argmax(1) == labels)
    assert (accuracy["ordinary"], accuracy["mahalanobis"]) == pytest.approx((expected, expected))
    assert accuracy["dropout"] == pytest.approx(expected, abs=0.03)


def test_predict_gives_the_softmax_of_masked_logits(model):
    logits, labels = server(100, seed=1)
    table(masked(logits), labels).to_csv("new.csv", index=False)
    answers = bench.load_model(model).predict("new.csv")
    np.testing.assert_allclose([each.probs for each in answers], softmax(masked(logits), 1), atol=1e-5)
    assert sum(each.verdict == "reliable" for each in answers[::10]) >= 7


@pytest.mark.slow
def test_the_graph_gives_the_softmax_of_masked_logits(results):
    onnxruntime = pytest.importorskip("onnxruntime")
    export(results.out, Choice("ordinary"), Path("model"), Registry(), onnx=True)
    logits = masked(server(100, seed=1)[0])
    with np.errstate(over="ignore"):
        (probs,) = onnxruntime.InferenceSession("model/model.onnx").run(["probs"], {"x": logits.astype("f4")})
    np.testing.assert_allclose(probs, softmax(logits, 1), atol=1e-5)


def binary(count=300):
    """The log-odds of "a", and the labels. In float32, some of the probabilities are exactly 1."""
    random = np.random.RandomState(0)
    odds = 1 + 7 * random.randn(count)
    return odds, np.where(random.rand(count) < expit(odds), "a", "b")


@pytest.mark.parametrize("onnx", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "written"), [("a", np.positive), ("b", lambda odds: expit(-odds))])
def test_one_logit_or_probability_serves_for_two_classes(name, written, onnx):
    onnxruntime = onnx and pytest.importorskip("onnxruntime")
    odds, labels = binary()
    split, expected = np.resize(["train", "val", "test"], len(odds)), np.c_[expit(odds), expit(-odds)]
    pd.DataFrame({f"logit_{name}": written(odds), "label": labels, "split": split}).to_csv("one.csv", index=False)
    results = run(features="one.csv", methods="ordinary")
    accuracy = np.mean(((odds > 0) == (labels == "a"))[2::3])
    assert results.comparisons[0].rows[0].mean("accuracy", "id-only") == pytest.approx(accuracy)
    model = bench.load_model(export(results.out, Choice("ordinary"), Path("model"), Registry(), onnx=onnx).folder)
    np.testing.assert_allclose([each.probs for each in model.predict("one.csv")], expected, atol=1e-5)
    assert [each.verdict for each in model.predict([[np.nan], [np.inf], [500]])] == ["unknown"] * 3
    if name == "a":
        with pytest.raises(bench.BenchError):
            model.predict(expected[:, :1])
    if onnx:
        given = {"x": written(odds).astype("f4")[:, None]}
        (probs,) = onnxruntime.InferenceSession("model/model.onnx").run(["probs"], given)
        np.testing.assert_allclose(probs, expected, atol=1e-5)


def test_a_row_that_is_forced_or_all_masked_keeps_its_softmax_and_is_out_of_range():
    logits, labels = server(300)
    logits[:20:2, 1], logits[1:20:2] = 1e9, -1e9
    vectors = loaded(logits, labels).data.info.kind
    got, beyond = restored(vectors, logits)
    np.testing.assert_allclose(got[20:], logits[20:], atol=1e-4)
    np.testing.assert_allclose(softmax(got, 1), softmax(logits, 1), atol=1e-5)
    assert beyond == [True] * 20 + [False] * 280
    broken = np.array([[np.nan, 0, 0, 9], [np.inf, 0, 0, 0], [-np.inf] * 4, [3e38, 0, 0, 0]])
    assert restored(vectors, broken)[1] == [True] * 4


@pytest.mark.parametrize(("total", "digits"), [(1, 12), (1, 2), (100, 1)])
def test_probabilities_in_logit_columns_are_read_as_such(total, digits):
    logits, labels = server(300)
    given = (total * softmax(logits, 1)).round(digits)
    vectors = loaded(given, labels).data.info.kind
    got, beyond = restored(vectors, given)
    np.testing.assert_allclose(softmax(got, 1), given / given.sum(1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(vectors.restore(vectors.standardise(given.astype("f4"))), given, atol=1e-5 * total)
    assert (any(beyond), all(restored(vectors, logits[logits.min(1) < 0])[1])) == (False, True)


def test_scores_that_may_be_either_are_refused_and_so_is_a_mix(model):
    logits, labels = server(300)
    with pytest.raises(bench.BenchError, match="between 0 and 1"):
        loaded(1 / (1 + np.exp(-logits)), labels)
    table(softmax(logits, 1), labels).to_csv("other.csv", index=False)
    with pytest.raises(bench.BenchError, match=r"other\.csv"):
        loaded(logits, labels, ood=[Path("other.csv")])
    with pytest.raises(bench.BenchError, match="probabilities"):
        bench.load_model(model).predict("other.csv")


def test_a_class_that_no_sample_has_keeps_its_logits():
    logits, labels = server(300)
    assert loaded(logits[labels < 2], labels[labels < 2]).data.info.class_names == CLASSES


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_broken_cell_makes_its_row_alone_unknown(model):
    classifier, cells = bench.load_model(model), [0.5, np.nan, np.inf, 3e38, 1e60, None, 0.5]
    rows = [[cell, 9.0, 0.0, 1.0] for cell in cells] + [[np.nan] * 4]
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame.assign(id=range(len(rows))).to_csv("new.csv", index=False)
    frame.to_csv("r.csv", index=False, na_rep="NA")
    frame.to_parquet("new.parquet")
    np.save("new.npy", frame.to_numpy())
    for given in ("new.csv", "r.csv", "new.parquet", "new.npy", frame, frame.convert_dtypes(), frame.to_numpy(), rows):
        verdicts = [each.verdict for each in classifier.predict(given, on_skip=pytest.fail)]
        assert verdicts == ["reliable", *["unknown"] * 5, "reliable", "unknown"]
    notes = []
    assert [
        each.verdict for each in classifier.predict(frame.astype(object).fillna("high"), on_skip=notes.append)
    ] == verdicts
    assert len(notes) == len(COLUMNS)


def test_predict_skips_a_row_of_totals_with_a_note(model):
    frame, notes = table(*server(20, seed=1)), []
    pd.concat([frame, frame[COLUMNS].sum().to_frame().T.assign(label="Total")]).to_csv("new.csv", index=False)
    assert len(bench.load_model(model).predict("new.csv", on_skip=notes.append)) == 20
    assert ["22" in each for each in notes] == [True]


def test_a_number_is_written_as_a_number_and_zero_has_no_sign(model):
    (answer,) = bench.load_model(model).predict([9.0, 0, 0, 0])
    answers = [replace(answer, aleatoric=-0.0), replace(answer, label="-1+2", score=np.nan, probs=(np.nan,) * 4)]
    for form, stream in (streams := {"csv": io.StringIO(), "json": io.StringIO()}).items():
        write_answers(iter(answers), CLASSES, form, stream)
    first, second = csv.DictReader(streams["csv"].getvalue().splitlines())
    assert (first["class"], first["aleatoric"], second["class"], second["score"]) == ("-1", "0.0", "'-1+2", "")
    first, second = json.loads(streams["json"].getvalue(), parse_float=str, parse_constant=pytest.fail)
    assert (first["aleatoric"], second["score"]) == ("0.0", None)


@pytest.mark.slow
def test_noise_beside_a_running_number_is_learnt_no_better_than_by_chance():
    frame = pd.DataFrame(np.random.RandomState(0).randn(600, 5)).add_prefix("noise")
    frame.assign(SampleID=range(1, 601), label=np.repeat(list("abc"), 200)).to_csv("noise.csv", index=False)
    (row,) = run(features="noise.csv", methods="ordinary", epochs=40).comparisons[0].rows
    assert row.mean("accuracy", "id-only") == pytest.approx(1 / 3, abs=0.12)
