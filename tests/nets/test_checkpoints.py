"""A user's own module and checkpoint, through the whole product."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.special import logsumexp
from torch import nn

import bench
from bench.nets.architectures import Architecture
from bench.plugins.registry import Registry
from tests.support import cli, noise_bundle, planned, run, stored, write

NETWORK = """
from torch import nn
from bench import Network

class Tiny(Network):
    name = "tiny"
    image_size = 8
    mean, std = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)

    def build(self, outputs):
        layers = [nn.Conv2d(3, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 6, 3, 2, 1), nn.ReLU()]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, outputs))
"""
PAIR = """
from bench import Images, Pair

class Noise(Pair):
    name = "noise"
    train, test, val_ood = Images("id", "train"), Images("id", "test"), Images("a", "val")
    test_ood = {"a": Images("a", "test"), "b": Images("b", "test")}
    groups, whole_ood = {"both": ["a", "b"]}, True
"""
GIVEN = {"backbone": "tiny", "weights": "w.pt", "pairs": "noise", "data": "data", "seeds": None}


def module(outputs=3, seed=0):
    torch.manual_seed(seed)
    return Registry().networks["tiny"].plugin().build(outputs).eval()


@pytest.fixture(autouse=True)
def bundles(own_directory):
    write("backbones/tiny.py", NETWORK)
    write("datasets/noise.py", PAIR)
    torch.save(module().state_dict(), "w.pt")
    sizes = {"id_train": 60, "id_test": 30, "a_val": 10, "a_test": 50, "b_test": 7}
    return {name: noise_bundle(f"data/{name}.npz", n, shape=(8, 8, 3), seed=n)["images"] for name, n in sizes.items()}


def plain_logits(images, seed=0):
    x = torch.from_numpy((images / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).float().permute(0, 3, 1, 2)
    return module(seed=seed)(x).detach().numpy()


def prefixed(prefix, tensors):
    return {prefix + key: each for key, each in tensors.items()}


def load(file):
    return Architecture.named("tiny", Registry()).load(8, Path(file), 3)


@pytest.mark.parametrize(
    "save",
    [
        lambda t: save_file(t, "file"),
        lambda t: torch.save({"state_dict": prefixed("module.", t), "best": np.float64(0.9)}, "file"),
        lambda t: torch.save({"model": prefixed("_orig_mod.module.", t), "args": argparse.Namespace(lr=1)}, "file"),
        lambda t: torch.save({"state_dict": prefixed("net._orig_mod.", t) | {"loss.weight": torch.ones(3)}}, "file"),
        lambda t: torch.save(
            {k: v for k, v in t.items() if "num_batches" not in k}, "file", _use_new_zipfile_serialization=False
        ),
    ],
    ids=["safetensors", "DataParallel", "compiled", "Lightning", "old"],
)
def test_a_checkpoint_loads_as_people_save_it(save, bundles):
    save(module().state_dict())
    body, head = load("file")
    x = torch.from_numpy(bundles["b_test"]).permute(0, 3, 1, 2) / 255
    np.testing.assert_allclose(head(body.eval()(x)).detach(), plain_logits(bundles["b_test"]), atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda t: {k: v for k, v in t.items() if k != "3.bias"}, r"3\.bias \(6,\)"),
        (lambda t: t | {"9.weight": torch.ones(2)}, r"9\.weight \(2,\)"),
        (lambda t: module(5).state_dict(), r"7\.weight .*\(5, 6\).*\(3, 6\)"),
        (lambda t: prefixed("ema.", t) | prefixed("student.", t), "'ema'.*'student'"),
        (lambda t: nn.Linear(2, 2), "torch.nn.modules.linear.Linear"),
        (lambda t: {"epoch": 3}, "'epoch'"),
    ],
)
def test_a_mismatch_is_named_before_anything_is_written(content, message):
    torch.save(content(module().state_dict()), "w.pt")
    with pytest.raises(bench.BenchError, match=message):
        run(methods="ordinary", **GIVEN)
    assert not Path("out").exists()


def test_checkpoints_are_seeds_whose_rows_share_one_pass_and_can_be_exported(bundles):
    torch.save(module(seed=1).state_dict(), "v.pt")
    results = run(methods="energy", **GIVEN | {"weights": ["w.pt", "v.pt"], "sections": "poster,openood"})
    for each in results.runs:
        expected = -logsumexp(plain_logits(bundles["a_test"], each.spec.seed), 1)
        np.testing.assert_allclose(each.predictions("id-only", "test-ood:a").score, expected, atol=1e-5)
    counts = {role: each.count for role, each in results.runs[0].data.sets.items()}
    assert (counts["train"], counts["val"], counts["test"]) == (60, 6, 24)
    auroc = results.frame.query("metric == 'auroc' and seed == 0 and selection == 'paper'").set_index("ood_set").value
    assert auroc["both"] == pytest.approx((auroc["a"] + auroc["b"]) / 2)
    page = (results.out / "report/index.html").read_text()
    assert "a fifth of the test images" in page
    assert "another normalisation" in page

    before = stored("out", "features")
    Path("w.pt").rename("renamed.pt")
    run(methods="max-logit", **GIVEN | {"weights": ["renamed.pt", "v.pt"]})
    assert stored("out", "features") == before

    assert cli("export", "out", "--method", "energy", "--out", "model", "--force")[0] == 0
    answers = [each.score for each in bench.load_model("model").predict(list(bundles["b_test"]))]
    assert any(np.allclose(answers, -logsumexp(plain_logits(bundles["b_test"], s), 1), atol=1e-5) for s in (0, 1))


def test_an_edit_to_the_network_or_its_weights_renames_the_fit():
    def fit():
        return planned(methods="ordinary", **GIVEN).runs[0].model.fit

    first = fit()
    write("backbones/tiny.py", NETWORK + "# A comment.")
    assert fit() == first
    write("backbones/tiny.py", NETWORK.replace("0.2, 0.3", "0.25, 0.3"))
    second = fit()
    torch.save(module(seed=1).state_dict(), "w.pt")
    assert len({first, second, fit()}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "ensembles"}, "'ensembles'.*new_head=true"),
        ({"seeds": 3}, "each file of --weights is one seed"),
        ({"weights": ["w.pt", "w.pt"]}, "are the same"),
        ({"backbone": None}, "needs the network that they belong to"),
    ],
)
def test_what_given_weights_cannot_do_is_refused_at_planning(options, message):
    with pytest.raises(bench.BenchError, match=message):
        planned(**GIVEN | options)


def test_a_new_network_passes_its_checks_and_one_that_ends_in_a_softmax_does_not():
    assert cli("new", "network", "mine")[0] == 0
    assert cli("check", "mine")[0] == 0
    write("backbones/tiny.py", NETWORK.replace("outputs))", "outputs), nn.Softmax(1))"))
    with pytest.raises(bench.BenchError, match="softmax"):
        planned(backbone="tiny")


@pytest.mark.slow
@pytest.mark.parametrize("grid", ["post-hoc", "own"])
@pytest.mark.parametrize("weights", ["w.pt", None])
def test_every_row_runs_on_it_or_is_left_out_with_the_reason(grid, weights):
    results = run(grid, **GIVEN | {"weights": weights, "seeds": 1})
    assert set(results.frame.status) == {"done"}
    assert set(results.runs[0].data.left_out) - {"pn-av", "ae-dnn-av"} == (
        {"ensembles"} if weights and grid == "own" else set()
    )


@pytest.mark.slow
def test_tuning_tries_a_detectors_published_grid_and_trains_nothing():
    options = [f"--{name}={value}" for name, value in GIVEN.items() if value]
    assert cli("tune", "--methods=odin,react", "--grid-search", "--out=out", "--tracking=none", *options)[0] == 0
    odin, react = bench.load("out").searches
    assert [each.values["quantile"] for each in react.trials] == [0.9, 0.85, 0.95, 0.99]
    assert len(odin.trials) == 8
    assert cli("run", "--grid=out/tuned.toml", "--tracking=none")[0] == 0
    assert not any(each.networks[0]["history"] for each in bench.load("out").runs)


def test_rows_from_before_an_edit_to_the_network_are_not_compared_with_later_ones():
    run(methods="ordinary,energy", **GIVEN)
    write("backbones/tiny.py", NETWORK.replace("0.2, 0.3", "0.25, 0.3"))
    assert [each.status for each in run(methods="ordinary", **GIVEN).runs] == ["done", "missing"]
