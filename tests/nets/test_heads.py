"""Heads, outputs and batches of users' modules, against the same module run plainly."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import normalize

import bench
from tests.nets.given import GIVEN, given, listed, loaded, pixels, plain_logits
from tests.nets.odd_networks import AFFINE, BATCH_DEPENDENT, MAIN_LAST, NO_FEATURES, NOT_AFFINE, pool
from tests.support import cli, digit_folder, planned, run, write

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
X = torch.rand(5, 1, 8, 8, generator=torch.Generator().manual_seed(0))
READ_WEIGHTS = {"adascale", "combined", "weiper", "dice", "fdbd", "laplace", "nci", "residual", "scale", "vim"}


@pytest.fixture(autouse=True)
def photos(own_directory):
    return digit_folder("photos", {"a": 0, "b": 1, "c": 2})


def left_out(**options):
    return set(planned("post-hoc", **GIVEN | options).data[0].left_out)


@pytest.mark.parametrize("kind", [*AFFINE, *NOT_AFFINE, *NO_FEATURES])
def test_its_logits_are_the_modules_in_a_batch_and_alone(kind):
    expected, net = plain_logits(given(kind), X), loaded()
    torch.testing.assert_close(net(X), expected)
    torch.testing.assert_close(net(X[:1]), expected[:1])
    if kind in AFFINE:
        torch.testing.assert_close(net[0](X) @ net[1].weight.T + net[1].bias, expected)


def test_a_log_softmax_leaves_the_logits_before_it():
    module = given("log-softmax")
    torch.testing.assert_close(loaded()(X), module.fc(pool(module.trunk(X))))


@pytest.mark.parametrize("trained_here", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_nci_and_scale_read_the_true_weights_of_a_head_under_weight_norm(trained_here):
    module = given("weight-norm")
    results = run(methods="nci,scale", **GIVEN | ({"weights": None, "epochs": 5} if trained_here else {}))
    if trained_here:
        tensors = load_file(results.out / results.runs[0].spec.model.parents[0].fit / "id-only.safetensors")
        own = {name.removeprefix("body.net.").replace("head", "fc"): each for name, each in tensors.items()}
        module.load_state_dict({name: own[name] for name in module.state_dict()})
    with torch.no_grad():
        train, test = (pool(module.trunk(pixels(listed(results, role).file))) for role in ("train", "test"))
        weight = module.fc.weight_g * normalize(module.fc.weight_v)
        nci = -(normalize(test - train.mean(0)) * weight[module.fc(test).argmax(1)]).sum(1)
        nci -= 1e-4 * test.abs().sum(1)
        scale = -module.fc(test * (test.sum(1) / test.topk(2).values.sum(1)).exp()[:, None]).logsumexp(1)
    for each, expected in zip(results.runs, (nci, scale), strict=True):
        np.testing.assert_allclose(each.predictions("id-only").score, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("weights", ["w.pt", None])
def test_the_rows_that_read_weights_are_refused_on_a_cosine_head(weights):
    given("cosine")
    assert left_out(weights=weights) == READ_WEIGHTS
    with pytest.raises(bench.BenchError, match="'nci'"):
        planned(methods="nci", **GIVEN | {"weights": weights})
    # A new head freezes the body, and AdaSCALE, like ODIN, needs a gradient by the pixels.
    assert left_out(set="new_head=true") & (READ_WEIGHTS | {"odin"}) == {"adascale", "odin"}


def test_a_row_that_reads_weights_is_refused_on_a_method_that_replaces_the_head():
    with pytest.raises(bench.BenchError, match="'vim'"):
        planned(methods="vim", set="vim.of=sngp")
    assert planned(methods="vim", set="vim.of=temperature-scaling").runs[0].row == "vim"


def test_where_no_layer_gives_the_logits_only_the_rows_on_features_are_refused():
    given("two-heads")
    on_features = {"ash", "gmm", "gradnorm", "knn", "mahalanobis", "mahalanobis-unit", "neco", "nnguide", "pnml"}
    on_features |= {"corp", "nac", "relation", "rmds-unit"}
    assert left_out() == READ_WEIGHTS | on_features | {"react", "rmds", "she", "vra", "outlier-odds-post-hoc"}


@pytest.mark.parametrize("kind", BATCH_DEPENDENT)
@pytest.mark.parametrize("weights", ["w.pt", None])
def test_a_network_whose_answers_are_not_an_images_own_is_refused(kind, weights):
    module = given(kind)
    assert not plain_logits(module, X)[:2].allclose(plain_logits(module, X[:2]), atol=1e-4)
    with pytest.raises(bench.BenchError, match="'ordinary'"):
        planned(methods="ordinary", **GIVEN | {"weights": weights})


def test_one_logit_is_the_second_classes_log_odds():
    torch.testing.assert_close(plain_logits(given("one-logit"), X).sigmoid()[:, 0], loaded()(X).softmax(1)[:, 1])
    assert planned(methods="ordinary", hold_out="c", **GIVEN).runs[0].model.classes == 2
    with pytest.raises(bench.BenchError):
        planned(methods="ordinary", **GIVEN)


@pytest.mark.slow
def test_one_logit_is_run_and_exported_and_can_be_trained():
    module = given("one-logit", classes=["b", "a"])
    results = run(methods="nci", hold_out="c", **GIVEN)
    files = list(listed(results).file)
    assert cli("export", "out", "--method", "nci", "--out", "model", "--force")[0] == 0
    probs = [each.probs[0] for each in bench.load_model("model").predict(files)]
    np.testing.assert_allclose(probs, plain_logits(module, pixels(files)).sigmoid()[:, 0], atol=1e-5)
    trained = run(methods="ordinary", hold_out="c", out="new", epochs=60, set="lr=0.01", **GIVEN | {"weights": None})
    assert trained.frame.query("metric == 'accuracy'").value.min() > 0.8


def test_the_network_says_which_of_two_sets_of_logits_is_meant():
    module = given("late-auxiliary")
    assert "`head`" in planned(methods="ordinary", **GIVEN).data[0].note
    write("backbones/odd.py", Path("backbones/odd.py").read_text().replace('name = "odd"', 'name, head = "odd", "aux"'))
    torch.testing.assert_close(loaded()(X), module(X)[1])


@pytest.mark.parametrize("kind", [*MAIN_LAST, "aux-layer"])
def test_the_main_output_is_used_though_another_comes_first(kind):
    module = given(kind)
    torch.testing.assert_close(loaded()(X), module.fc(pool(module.trunk(X))))


def test_outputs_that_cannot_be_told_apart_are_named_with_their_layers():
    given("unknown-keys")
    assert {"left", "right", "b", "fc"} <= set(re.findall(r"\w+", planned(methods="ordinary", **GIVEN).data[0].note))
    given("only-aux")
    with pytest.raises(bench.BenchError, match="'aux' and 'emb'"):
        planned(methods="ordinary", **GIVEN)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["squeeze", "squeeze-and-norm", "prototypes", "relu-after", "conv-before-pool"])
def test_it_is_run_timed_and_exported_and_takes_one_image_or_many(kind):
    onnxruntime = pytest.importorskip("onnxruntime")
    module = given(kind, classes=["c", "a", "b"])
    results = run(methods="max-logit,gram,rankfeat,odin", **GIVEN)
    x = pixels(files := list(listed(results).file))
    expected = plain_logits(module, x)[:, [1, 2, 0]].softmax(1)
    for each in results.runs:
        np.testing.assert_allclose(each.predictions("id-only").probs, expected, atol=1e-5)
        assert each.timing["batches"]["1"]["median_ms"] > 0
    assert cli("export", "out", "--method", "max-logit", "--out", "model", "--force", "--onnx")[0] == 0
    np.testing.assert_allclose(bench.load_model("model").predict(files[0])[0].probs, expected[0], atol=1e-5)
    session = onnxruntime.InferenceSession("model/model.onnx")
    for count in (1, 3):
        np.testing.assert_allclose(session.run(["probs"], {"x": x[:count].numpy()})[0], expected[:count], atol=1e-5)


def test_an_auxiliary_head_and_a_squeeze_run_with_their_features_and_timing():
    module = given("auxiliary-and-squeeze")
    results = run(methods="max-logit", **GIVEN)
    expected = -plain_logits(module, pixels(listed(results).file)).amax(1)
    np.testing.assert_allclose(results.runs[0].predictions("id-only").score, expected, atol=1e-5)
    assert results.runs[0].timing["batches"]["1"]["median_ms"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["auxiliary", "conv-before-pool", "prototypes"])
@pytest.mark.parametrize("settings", [["finetune=true"], ["new_head=true"]])
def test_it_is_trained_on_for_other_classes(kind, settings):
    given(kind, outputs=5)
    results = run(methods="ordinary,dropout,knn,swa", set=[*settings, "dropout.passes=2"], **GIVEN)
    assert [each.predictions("id-only").probs.shape[1] for each in results.runs] == [3] * len(results.runs)
