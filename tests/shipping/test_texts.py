"""Texts from the run to their answers, beside what the libraries themselves give."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup

import bench
from bench.data.kinds.texts.encoder import Encoder
from bench.data.kinds.texts.hub import fetch_encoder
from tests.support import cli, run, write

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")
MINI_LM, SENTIMENT = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
)
ODD = ["two\nlines", "ภาษาไทย 🙂", "word " * 2000, "<script>alert(1)</script> & 100% \\input{x}", "a"]


@pytest.fixture(scope="module")
def tables():
    return Path(os.environ.get("BENCH_TEST_TABLES") or pytest.skip("needs BENCH_TEST_TABLES"))


@pytest.fixture(scope="module")
def results(tables, tmp_path_factory):
    home, queries = tmp_path_factory.mktemp("texts"), pd.read_csv(tables / "banking77_train.csv")
    known = queries[queries.category.isin(["card_arrival", "exchange_rate", "age_limit"])]
    pd.concat([known, pd.DataFrame({"text": ["", ODD[2]], "category": "age_limit"})]).to_excel(
        home / "bank.xlsx", index=False
    )
    write(home / "other.txt", "\n".join([ODD[3], "Who won the cup in 1966?", "Play some jazz"]))
    options = {"target": "category", "ood": home / "other.txt", "methods": "ordinary,knn", "sections": "poster,texts"}
    return run(texts=home / "bank.xlsx", out=home / "out", data=home / "data", epochs=10, **options)


@pytest.mark.parametrize("mode", [None, "cls", "max"])
def test_the_embeddings_are_those_of_sentence_transformers(mode):
    library = pytest.importorskip("sentence_transformers")
    theirs, source = library.SentenceTransformer(MINI_LM, device="cpu"), MINI_LM
    if mode:
        theirs = library.SentenceTransformer(modules=[theirs[0], type(theirs[1])(384, pooling_mode=mode)], device="cpu")
        theirs.max_seq_length, theirs.prompts, theirs.default_prompt_name = 20, {"query": "query: "}, "query"
        theirs.save(source := "own")
    made = Encoder(fetch_encoder(source), torch.device("cpu")).embed(ODD)
    np.testing.assert_allclose(made.values, theirs.encode(ODD), atol=2e-5)
    assert made.is_cut.tolist()[:3] == [False, False, True]


def test_the_export_stands_alone_and_takes_raw_text(results):
    assert cli("export", results.out, "--method", "knn", "--out", "model")[0] == 0
    write("new.txt", "When will my card come?\n" + ODD[3])
    offline = {"HF_HOME": str(Path("empty").absolute()), "HF_HUB_OFFLINE": "1"}
    assert cli("predict", "model", "new.txt", "--out", "review.html", env=offline)[0] == 0
    page = BeautifulSoup(Path("review.html").read_text(), "html.parser")
    assert ([each.text for each in page.find_all("blockquote")], page.find("script")) == ([ODD[3]], None)
    model, notes = bench.load_model("model"), []
    answers = model.predict(["When will my card come?", "", None, "x" * 1_000_001, *ODD], on_skip=notes.append)
    assert (answers[0].label, [each.verdict for each in answers[:4]]) == (
        "card_arrival",
        ["reliable", *["unknown"] * 3],
    )
    assert len(answers) == 4 + len(ODD) and notes
    for given in (
        Path("new.txt"),
        answers[0].text,
        {"text": answers[0].text},
        pd.DataFrame({"query": [answers[0].text]}),
    ):
        assert model.predict(given)[0].probs == pytest.approx(answers[0].probs, abs=1e-5)
    with pytest.raises(bench.BenchError, match="Path"):
        model.predict("new.txt")
    tested = results.predictions("knn")
    scores = {each.file: each.score for each in model.predict(results.out.parent / "bank.xlsx", on_skip=notes.append)}
    np.testing.assert_allclose([scores[name] for name in tested.ids], tested.score, atol=1e-4)


def test_the_report_shows_the_texts_as_text(results):
    page = BeautifulSoup((results.out / "report" / "index.html").read_text(), "html.parser")
    assert ODD[3] in [each.text.strip() for each in page.find_all(["td", "th"])]
    assert not [each for each in page.find_all("script") if "alert" in each.text]
    tables = "".join(each.read_text() for each in results.out.glob("report/tables/texts-*.tex"))
    assert "alert" in tables and "\\input{x}" not in tables


def test_synthetic_outliers_and_image_networks_are_refused(results):
    for options in ({"methods": "ae-dnn-syn"}, {"backbone": "resnet18"}, {"backbone": "timm/resnet18"}):
        with pytest.raises(bench.BenchError):
            run(texts=results.out.parent / "bank.xlsx", target="category", **options)


@pytest.mark.parametrize("labels", [("negative", "positive"), (0, 1)])
def test_a_fine_tuned_classifier_is_used_as_it_is(tables, labels):
    texts = pd.read_csv(tables / "banking77_test.csv").text[::20].str.strip()
    pd.DataFrame({"review": texts, "label": np.resize(labels, len(texts))}).to_csv("reviews.csv", index=False)
    results = run(texts="reviews.csv", backbone=f"hf/{SENTIMENT}", methods="ordinary,react")
    theirs = transformers.pipeline("text-classification", SENTIMENT, top_k=None, device="cpu")(texts.tolist())
    expected = [next(each["score"] for each in row if each["label"] == "POSITIVE") for row in theirs]
    answers = results.export("model", method="ordinary", force=True).predict(texts)
    np.testing.assert_allclose([each.probs[1] for each in answers], expected, atol=1e-4)
    pd.read_csv("reviews.csv").assign(label=np.resize(["ham", "spam"], len(texts))).to_csv("other.csv", index=False)
    with pytest.raises(bench.BenchError, match="new_head"):
        run(texts="other.csv", backbone=f"hf/{SENTIMENT}")
    assert run(texts="other.csv", backbone=f"hf/{SENTIMENT}", methods="ordinary", set="new_head=true", out="new").runs


def test_clinc150_reaches_an_ensemble_of_fine_tuned_sngps(tables):
    Path("data/clinc150").mkdir(parents=True)
    shutil.copyfile(tables / "clinc150_data_full.json", "data/clinc150/data_full.json")
    results = bench.run("text", pairs="clinc150", data="data", out="out", tracking="none", quiet=True)
    results.export("model")
    row = results.table().loc[json.loads(Path("model/model.json").read_text())["row"]]
    print(row)
    assert [len(results.predictions(row.name, role).labels) for role in ("test", "test-ood:out-of-scope")] == [
        4500,
        1000,
    ]
    assert row.accuracy >= 0.955 and row.auroc >= 0.974
