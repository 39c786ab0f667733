"""From a table of features, or a model's logits, to a recommendation, a bound and verdicts."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

import bench
from bench.cli.predict import predict
from bench.config.grid import asked_grid
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.shipping.bound import NoBound
from bench.workflows.export import Choice, export
from tests.support import FAILED_SECTION, code_blocks, run

NAMES = ["zero", "my image", "<two>", "three", "four", "five"]
SECTIONS = "findings,verdicts,classes,near-copies,pictures,protocol,exposure,more-metrics,differences,poster"


def digits():
    frame = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
    known = frame[frame.target < len(NAMES)]
    return known.assign(label=[NAMES[each] for each in known.target]).drop(columns="target"), frame[frame.target > 6]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home, (known, strange) = tmp_path_factory.mktemp("vectors"), digits()
    for name, frame in {"known": known[:900], "new": known[900:], "strange": strange}.items():
        frame.to_csv(home / f"{name}.csv", index=False)
    options = {"features": home / "known.csv", "ood": home / "strange.csv", "set": {"ensembles.members": 2}}
    return run(out=home / "out", methods="ordinary,ensembles,knn,ae-dnn-syn", epochs=15, sections=SECTIONS, **options)


def test_the_export_is_the_row_that_the_report_names_by_the_score_that_it_uses(results):
    def on_validation(row):
        sets = [row.stored[0].predictions("id-only", role) for role in ("val", "val-ood:strange.csv")]
        scores = [each.score if each.epistemic is None else each.epistemic for each in sets]
        return roc_auc_score(np.concatenate([each.labels < 0 for each in sets]), np.concatenate(scores))

    (comparison,) = results.comparisons
    found = comparison.recommendation
    assert "ensembles" in [row.name for row in found.values]
    assert found.values == pytest.approx({row: on_validation(row) for row in found.values})
    assert found.values[found.row] >= max(found.values.values()) - 0.002
    assert f"Use {found.row.label}" in (results.out / "report/index.html").read_text()
    assert export(results.out, Choice(), Path("model"), Registry()).run.spec.row == found.row.name


def test_the_report_speaks_of_samples_and_keeps_the_users_names(results):
    html = (results.out / "report/index.html").read_text()
    assert FAILED_SECTION not in html
    text = re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.DOTALL)
    assert set(re.findall(r"\w* images?\b", text, re.IGNORECASE)) == {"my image"}
    assert not list(results.out.glob("*/*/pictures.safetensors"))
    row = results.comparisons[0].recommendation.row
    test = row.stored[0].predictions("id-only")
    table = (results.out / "report/tables/known-classes.md").read_text()
    recall = recall_score(test.labels, test.probs.argmax(1), average=None)[(label := sorted(NAMES).index("my image"))]
    assert f"| my image | {np.sum(test.labels == label)} | {recall:.1%} |" in table
    assert row.mean("balanced_accuracy", "id-only") == pytest.approx(
        balanced_accuracy_score(test.labels, test.probs.argmax(1))
    )


def test_a_bound_reaches_verdicts_on_new_rows_in_any_form(results, capsys):
    home = results.out.parent
    with pytest.raises(NoBound):
        export(results.out, Choice("knn", max_error=0.001), Path("model"), Registry())
    assert not Path("model").exists()
    export(results.out, Choice("knn", max_error=0.05), Path("model"), Registry())
    assert bench.load_model("model").bound.max_error == 0.05
    model, new = bench.load_model("model"), pd.read_csv(home / "new.csv")
    answers = model.predict(home / "new.csv")
    assert answers[0].file.endswith("new.csv:2")
    assert (
        np.mean([a.label != label for a, label in zip(answers, new.label, strict=True) if a.verdict == "reliable"])
        < 0.05
    )
    for same in (new.iloc[:, ::-1], new[model.columns].to_numpy(), new[model.columns].to_numpy().tolist()):
        assert [each.probs for each in model.predict(same)] == pytest.approx(
            np.array([each.probs for each in answers]), abs=1e-5
        )
    assert {each.verdict for each in model.predict(10 * new[model.columns])} == {"unknown"}
    with pytest.raises(bench.BenchError, match="takes vectors of 64"):
        model.predict(np.ones((2, 3)))
    predict(Path("model"), [home / "new.csv"], "json")
    out, err = capsys.readouterr()
    assert (len(json.loads(out)), "drift" in err) == (len(new), False)
    predict(Path("model"), [home / "strange.csv"], "html")
    out, err = capsys.readouterr()
    assert "warning: drift" in err
    assert "Warning of drift" in out
    assert "&lt;two&gt;" in out
    assert "<img" not in out


def test_the_card_says_when_unknown_only_means_doubtful(results):
    cards = {row: export(results.out, Choice(row), Path(row), Registry()).folder for row in ("ordinary", "knn")}
    assert [row for row, folder in cards.items() if "cannot tell" in (folder / "README.md").read_text()] == ["ordinary"]


@pytest.mark.slow
def test_the_graph_serves_raw_vectors_as_the_docs_show(results):
    pytest.importorskip("onnxruntime")
    export(results.out, Choice("knn", max_error=0.05), Path("runs/cells/model"), Registry(), onnx=True)
    new = pd.concat([pd.read_csv(results.out.parent / name) for name in ("new.csv", "strange.csv")])
    new = pd.concat([new, 10 * new[:5].select_dtypes("number")])
    blocks = code_blocks("docs/shipping.md", "python")
    exec(next(each for each in blocks if "onnxruntime" in each), names := {"table": new})
    answers = bench.load_model("runs/cells/model").predict(new)
    assert names["answers"] == [(each.label, each.verdict) for each in answers]


def test_given_logits_are_the_row_ordinary_whatever_their_order():
    known, _ = digits()
    x = known.drop(columns="label").to_numpy()
    server = LogisticRegression(max_iter=300).fit(x[:200], known.label[:200])
    logits = pd.DataFrame(
        server.decision_function(x[200:]), columns=[f"Logit_{name.upper()}" for name in server.classes_]
    )
    logits.iloc[:, ::-1].assign(label=known.label[200:].to_numpy()).to_csv("logits.csv", index=False)
    results = run(features="logits.csv", methods="ordinary,energy")
    export(results.out, Choice("energy"), Path("model"), Registry())
    answers = bench.load_model("model").predict("logits.csv")
    np.testing.assert_allclose([each.probs for each in answers], softmax(logits, 1), atol=1e-5)
    assert not results.comparisons[0].rows[0].trained


def test_without_ood_samples_a_second_fit_chooses_and_test_labels_choose_nothing():
    known, _ = digits()
    known = known.assign(split=np.resize(["train", "train", "val", "test"], len(known)))
    found = []
    for labels in (known.label, known.label.mask(known.split == "test", "zero")):
        known.assign(label=labels).to_csv("known.csv", index=False)
        results = run(features="known.csv", methods="ordinary,knn", epochs=8)
        advice = results.comparisons[-1].recommendation
        found.append({row.name: value for row, value in advice.values.items()})
    assert (advice.metric, found[0]) == ("auroc", found[1])
    assert re.search(r"the classes \S+ and \S+ held out of a second fit", advice.basis)
    assert export(results.out, Choice(), None, Registry()).run.spec.data == results.comparisons[-1].data.key


def test_balance_gives_a_rare_class_its_due():
    random = np.random.RandomState(0)
    y = (np.arange(4000) % 20 == 0).astype(int)
    np.savez("rare.npz", x=random.randn(4000, 2) + 1.5 * y[:, None], y=y)
    (comparison,) = run(features="rare.npz", methods="ordinary", sweep="balance=false,true", epochs=15).comparisons
    plain, balanced = (row.mean("balanced_accuracy", "id-only") for row in comparison.rows)
    # At best it is Φ(1.5 · √2 / 2) = 0.856.
    assert plain < 0.75 < balanced


@pytest.mark.slow
def test_every_method_that_needs_no_pixels_runs_on_vectors():
    known, strange = digits()
    known[:500].to_csv("known.csv", index=False)
    for name, part in {"strange": strange[:100], "available": strange[100:]}.items():
        part.to_csv(f"{name}.csv", index=False)
    rows = Rows(asked_grid(None), Registry())
    names = [name for name in rows.names if not getattr(rows.method_of(name).plugin, "needs_pixels", False)]
    names = [name for name in names if not name.endswith("-gen") and name != "packed-ensembles"]
    files = {"features": "known.csv", "ood": "strange.csv", "train_ood": "available.csv", "epochs": 10}
    run(methods=names, **files)
    # The default network's skip connection cannot be packed.
    results = run(methods="packed-ensembles", backbone="mlp", **files)
    assert len(results.runs) == len(names) + 1
    assert {each.spec.row: each.reason for each in results.runs if each.status != "done"} == {}


def test_a_frame_in_place_of_a_path_is_refused():
    with pytest.raises(bench.BenchError, match="DataFrame"):
        run(features=pd.DataFrame({"label": [0, 1], "x": [0.5, 1.5]}))
