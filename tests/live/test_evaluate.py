"""`bench.evaluate`: its numbers, what it leaves alone, and `add`."""

import copy
import random
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch import nn

import bench
from bench import BenchError, Derived, Detector, Prediction
from bench.common import spill
from bench.planning.building import Unsupported
from tests.live.helpers import Counted, assert_close, energy, evaluate
from tests.support import CALLERS_PRECISIONS, FAILED_SECTION


class Length(Detector):
    name = "length"
    p: int = 2

    def score(self, basis, features, logits):
        return -features.norm(self.p, dim=1)


@pytest.fixture(scope="module")
def usual(digits):
    return evaluate(digits.model, None, **digits.sets, val_ood=digits.eights)


def test_the_table_has_the_values_of_scikit_learn(digits, usual):
    table, (x, y) = usual.table(), digits.test
    with torch.no_grad():
        probs, known = digits.model(x).double().softmax(1), energy(digits.model(x))
        others = [energy(digits.model(each)) for each in digits.ood.values()]
        bank, queries = (normalize(digits.model[:-1](each)) for each in (digits.train[0], x))
    aurocs = [roc_auc_score([0] * len(known) + [1] * len(each), [*known, *each]) for each in others]
    assert_close(table.loc["energy", ["auroc:low", "auroc:nine", "auroc"]].astype(float), [*aurocs, np.mean(aurocs)])
    assert_close(
        table.loc["energy", ["accuracy", "nll"]].astype(float), [accuracy_score(y, probs.argmax(1)), log_loss(y, probs)]
    )
    assert_close(usual.predictions("knn").score, NearestNeighbors().fit(bank).kneighbors(queries, 8)[0][:, -1])
    assert table.auroc.is_monotonic_decreasing and not usual.left_out and isinstance(usual, bench.Results)
    assert {"ordinary", "vim", "isotonic", "aps", "laplace"} <= set(table.index) and "odin" not in table.index
    assert table.index[table.recommended].tolist() == [usual.comparisons[0].recommendation.row.name]
    assert list(usual.table("nll,ece").columns[:4]) == ["nll", "nll_low", "nll_high", "ece"]
    assert usual.table("nll").nll.is_monotonic_increasing


def test_the_intervals_are_those_of_a_bootstrap(digits):
    results = evaluate(digits.model, test=digits.test, ood=digits.ood["low"])
    known, unknown = (results.predictions("energy", role) for role in ("test", "test-ood:ood"))
    drawn = stats.bootstrap(
        [known.score, unknown.score], bench.metrics.auroc, n_resamples=1000, method="percentile", rng=0
    )
    line = results.table().loc["energy"]
    assert (line.auroc_high - line.auroc_low) / 2 == pytest.approx(1.96 * drawn.standard_error, rel=0.1)
    losses = -np.log(known.probs[np.arange(len(known.labels)), known.labels])
    assert results.table("nll").nll_high.item() == pytest.approx(
        stats.ttest_1samp(losses, 0).confidence_interval().high
    )


def test_the_model_and_the_process_are_left_as_they_were(digits, monkeypatch, tmp_path):
    class Vandal(Derived):
        name = "vandal"

        def predict(self, basis, x):
            for each in basis.net.parameters():
                each.data.zero_()
            return Prediction.from_logits(basis.logits(x)).with_score(basis.net.features(x).sum(1))

    model = copy.deepcopy(digits.model).train()
    model[3].eval().weight.requires_grad_(False)
    model[0].register_forward_hook(lambda *_: None)
    evaluate(model, "ordinary", test=digits.test)

    def state():
        layers = [
            (id(each), each.training, list(each._forward_hooks), list(each._forward_pre_hooks))
            for each in model.modules()
        ]
        tensors = [
            (each.data_ptr(), each.requires_grad, each.tolist()) for each in model.state_dict(keep_vars=True).values()
        ]
        draws = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return layers, tensors, draws, threading.active_count(), list(tmp_path.rglob("*")), digits.test[0].tolist()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spill, "BUDGET", 0)
    before = state()
    with torch.inference_mode():
        results = evaluate(model, [Vandal, "energy", "odin", "edl"], **digits.sets, set={"epochs": 1})
    assert state() == before
    assert not results.predictions("vandal").score.any()
    assert_close(results.predictions("energy").score, energy(model.eval()(digits.test[0])))


@pytest.mark.parametrize("mode", CALLERS_PRECISIONS)
def test_an_export_answers_in_float32_whatever_the_callers_precision(digits, mode):
    x = digits.test[0]
    with mode():
        before = torch.get_default_dtype(), torch.is_autocast_enabled("cpu")
        made = evaluate(digits.model, ["energy"], **digits.sets).export("model", method="energy")
        answers = [each.predict(x) for each in (made, bench.load_model("model", digits.model))]
        assert (torch.get_default_dtype(), torch.is_autocast_enabled("cpu")) == before
    for some in answers:
        assert_close(np.array([each.score for each in some]), energy(digits.model(x)))


def test_it_starts_no_process_and_imports_no_tracker():
    code = """
import sys, torch, bench
events = []
sys.addaudithook(lambda name, _: name.startswith(("subprocess.", "os.fork", "os.posix_spawn")) and events.append(name))
x = torch.randn(60, 4)
bench.evaluate(torch.nn.Linear(4, 2), test=(x, x[:, 0] > 0), ood=x + 1, methods="energy").table()
sys.exit(str(found) if (found := events + [each for each in ("mlflow", "optuna") if each in sys.modules]) else 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "60/60" in done.stderr and not list(Path().iterdir())


def test_each_set_is_read_once_and_only_for_a_row_that_needs_it(digits):
    model, passes = copy.deepcopy(digits.model), []
    model[0].register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    sets = {name: Counted(*digits.sets[name]) for name in ("train", "val", "test")}
    sets |= {"ood": Counted(digits.ood["low"]), "train_ood": Counted(digits.eights)}

    def reads():
        return [each.reads / len(each) for each in sets.values()]

    first = evaluate(model, ["energy", "react", "lac"], **sets)
    assert reads() == [0, 1, 1, 1, 0]
    second = first.add("knn", "vim").add("edl", set={"epochs": 1})
    assert reads() == [1, 1, 1, 1, 0]
    passes.clear()
    third = second.add(Length, "mahalanobis")
    assert reads() == [1, 1, 1, 1, 0] and not passes
    third.add("odin")
    assert reads() == [1, 2, 2, 2, 0]
    assert [len(each.table()) for each in (first, second, third)] == [3, 6, 8]
    assert len(third.comparisons) == 1 and first.table().auroc["react"] == third.table().auroc["react"]


def test_a_class_that_is_defined_again_replaces_its_rows(digits):
    def define(sign):
        class Mine(Length):
            name = "mine"

            def score(self, basis, features, logits):
                return sign[0] * super().score(basis, features, logits)

        return Mine

    mine = define(sign := [1])
    first = evaluate(digits.model, [mine, mine(p=1), "energy"], **digits.sets)
    assert set(first.table().index) == {"mine [p=2]", "mine [p=1]", "energy"}
    sign[0] = -1
    again = first.add(mine()).table().auroc
    assert_close([1 - again["mine [p=2]"], again["mine [p=1]"]], first.table().auroc[["mine [p=2]", "mine [p=1]"]])
    anew = first.add(define([-1])(p=1)).table().auroc
    assert set(anew.index) == {"mine", "energy"}
    assert_close(anew["mine"], 1 - first.table().auroc["mine [p=1]"])


def test_results_keep_the_model_as_it_was_and_a_new_call_sees_the_change(digits):
    model, (x, y) = copy.deepcopy(digits.model), digits.test
    results, before = evaluate(model, test=(x := x.clone(), y)), energy(model(x))
    odin = results.add("odin").predictions("odin").score
    model[0].weight.data.mul_(0.5)
    assert_close(results.add("energy").predictions("energy").score, before)
    assert_close(results.add("odin").predictions("odin").score, odin)
    assert_close(evaluate(model, test=(x, y)).predictions("energy").score, energy(model(x)))
    x[5] += 1
    with pytest.raises(BenchError, match="test"):
        results.add("odin")


def test_an_error_reaches_the_caller_with_its_traceback(digits, capsys):
    class Broken(Detector):
        name = "broken"

        def score(self, basis, features, logits):
            print("width", features.shape[1])
            return 1 / 0

    results = evaluate(digits.model, test=digits.test)
    with pytest.raises(ZeroDivisionError) as raised:
        results.add(Broken)
    assert traceback.extract_tb(raised.tb)[-1].line == "return 1 / 0"
    assert capsys.readouterr().out == "width 24\n" and list(results.table().index) == ["energy"]


def test_a_row_without_its_set_is_left_out_or_refused_before_any_pass(digits):
    bare = evaluate(digits.model, None, test=digits.test, ood=digits.ood)
    assert set(bare.table().index) == {"ordinary", "ash", "energy", "entropy", "gen", "gradnorm", "max-logit", "scale"}
    assert "train" in bare.left_out["knn"] and "val" in bare.left_out["temperature-scaling"]
    assert {"react", "lac", "kl-matching"} <= set(
        evaluate(digits.model, None, train=digits.train, test=digits.test).left_out
    )
    for row in ("knn", "react", "edl", "ae-dnn-av", "ae-dnn-gen"):
        with pytest.raises(Unsupported):
            evaluate(digits.model, row, test=(test := Counted(*digits.test)))
        assert test.reads < len(test)
    assert FAILED_SECTION not in bare.report().read_text()


def test_rows_on_the_pixels_do_not_depend_on_the_loaders_normalisation(digits):
    class Normalising(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = digits.model

        def forward(self, x):
            return self.net((x - 0.3) / 0.4)

    rows = ["odin", "gram", "rankfeat", "tta", "mahalanobis-layers", "outlier-odds-post-hoc"]
    sets = {name: (x[:120], y[:120]) for name, (x, y) in list(digits.sets.items())[:3]}
    plain = {name: ((0.4 * x + 0.3).clamp(0, 1), y) for name, (x, y) in sets.items()}
    outside, inside = evaluate(digits.model, rows, **sets), evaluate(Normalising(), rows, **plain)
    for row in rows:
        assert np.corrcoef(outside.predictions(row).score, inside.predictions(row).score)[0, 1] > 0.999, row
    assert_close(outside.predictions("odin").score, inside.predictions("odin").score, 1e-8)


def test_trained_methods_fit_a_head_on_the_features(digits):
    given = {"train_ood": digits.eights, "seeds": 2, "set": {"epochs": 15, "lr": 0.01}}
    table = evaluate(digits.model, ["ordinary", "ae-dnn-av", "pn-syn", "dropout"], **digits.sets, **given).table()
    assert table.seeds.to_dict() == {"ordinary": 1, "ae-dnn-av": 2, "pn-syn": 2, "dropout": 2}
    assert table.accuracy.min() > 0.85 and table.nll.nunique() == 4
    (x, y), (test, labels) = digits.train, digits.test
    given["set"] |= {"new_head": True, "ensembles.members": 2}
    odd = evaluate(digits.model, ["ensembles", "knn"], train=(x, y % 2), test=(test, labels % 2), set=given["set"])
    assert odd.predictions("ensembles").probs.shape == (len(test), 2) and odd.table().accuracy.min() > 0.9


def test_the_report_is_a_runs(usual):
    page = usual.report("paper")
    assert page == Path("paper/index.html").absolute() and FAILED_SECTION not in page.read_text()
    assert {"pictures", "roc", "reliability"} <= {
        each.name.partition("-")[0] for each in Path("paper/figures").iterdir()
    }
    stored = bench.Results(Path("again"), [Path("paper/results.csv")]).table()
    assert_close(stored.auroc[usual.table().index], usual.table().auroc)


def test_users_names_stay_text_in_a_notebook(digits):
    shown = evaluate(digits.model, test=digits.test, ood={"<b>": digits.eights, "b": digits.ood["low"]})._repr_html_()
    assert "&lt;b&gt;" in shown and "<b>" not in shown


def test_large_arrays_spill_to_files_that_are_already_deleted(digits, monkeypatch):
    def mapped():
        return sum(
            "/bench-" in line and "(deleted)" in line for line in Path("/proc/self/maps").read_text().splitlines()
        )

    held, before = evaluate(digits.model, "knn", **digits.sets), mapped()
    monkeypatch.setattr(spill, "BUDGET", 0)
    spilled = evaluate(digits.model, "knn", **digits.sets)
    assert mapped() > before and spilled.frame.equals(held.frame)


@pytest.mark.parametrize(
    "given",
    [
        {"model": "resnet18"},
        {"model": nn.Linear},
        {"test": "photos"},
        {"test": None},
        {"test": (torch.zeros(5, 1, 8, 8), torch.zeros(4))},
        {"methods": [torch.zeros(100, 100)]},
        {"methods": nn.Linear(2, 2)},
        {"methods": "enrgy"},
        {"methods": type("Nameless", (Length,), {})},
        {"methods": Length(p="two")},
        {"set": {"knn.k": np.zeros(1000)}},
        {"ood": {"a": 3}},
        {"ood": {0: torch.zeros(5, 1, 8, 8)}},
        {"head": "fc"},
        {"device": "cuda:99"},
    ],
    ids=lambda each: next(iter(each)),
)
def test_bad_input_gets_one_short_line(digits, given):
    with pytest.raises(BenchError) as raised:
        evaluate(**{"model": digits.model, "test": digits.test} | given)
    assert len(str(raised.value)) < 200 and "\n" not in str(raised.value)


def test_a_score_that_looks_at_its_batch_is_named_and_one_that_is_no_tensor_refused(digits):
    def scoring(function):
        return type("Mine", (Detector,), {"name": "mine", "score": lambda _, __, features, logits: function(logits)})

    with pytest.warns(UserWarning, match="mine"):
        results = evaluate(digits.model, [scoring(lambda z: (z - z.mean(0)).amax(1)), Length], test=digits.test)
    assert results.table().note.astype(bool).to_dict() == {"mine": True, "length": False}
    for function in (lambda z: z.numpy().max(1), lambda z: None):
        with pytest.raises(BenchError, match="mine"):
            results.add(scoring(function))


def test_a_calibrator_that_learns_the_validation_set_by_heart_is_not_recommended():
    random = torch.Generator().manual_seed(0)

    def logits(count):
        labels = torch.arange(count) % 40
        return 6 * torch.eye(40)[labels] + 3 * torch.randn(count, 40, generator=random), labels

    rows = ["ordinary", "temperature-scaling", "dirichlet-calibration", "energy"]
    given = {"val": logits(200), "test": logits(2000), "set": {"dirichlet-calibration.off_diagonal": 0.1}}
    results = evaluate(nn.Identity(), rows, **given)
    table, fitted = results.table(), results.predictions("dirichlet-calibration", "val")
    assert bench.metrics.nll(fitted.probs, fitted.labels) < table.nll.min() / 2
    assert table.recommended.idxmax() == table.nll.idxmin() == "temperature-scaling"
    unknown = evaluate(nn.Identity(), rows, **given, val_ood=torch.randn(200, 40, generator=random)).table()
    assert not unknown.recommended["dirichlet-calibration"]
