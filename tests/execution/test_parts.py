"""Passes that are divided among workers, or shared among rows, give what one plain pass gives."""

from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console

import bench
from bench.planning import parts
from bench.plugins.registry import Registry
from bench.workflows.clean import clean
from tests.support import (
    CALLERS_PRECISIONS,
    SHORT,
    cli,
    method_source,
    noise_bundle,
    predictions_in,
    run,
    stored,
    write,
)

PLUGINS = """
import os
from torch import nn
from bench import Images, Network, Pair

class Counter(nn.Module):
    def forward(self, x):
        assert len(x) < 9 or "FAIL" not in os.environ
        with open("seen.txt", "a") as file:
            print(len(x), file=file)
        return x

class Small(Network):
    name, image_size = "small", 8

    def build(self, outputs):
        stages = nn.Conv2d(3, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 6, 3, 2, 1), nn.ReLU()
        return nn.Sequential(*stages, Counter(), nn.Flatten(), nn.Linear(96, outputs))

class Noise(Pair):
    name = "noise"
    train, val, test = (Images("id", split) for split in ("train", "val", "test"))
    test_ood = {"ood": Images("ood", "test")}
"""
SIZES = {"id_train": 600, "id_val": 40, "id_test": 50, "ood_test": 50}


@pytest.fixture
def given(monkeypatch):
    monkeypatch.setattr(parts, "_FEWEST_PIXELS", 64 * 100)
    plugin = write("small.py", PLUGINS)
    torch.save(Registry([plugin]).networks["small"].plugin().build(3).state_dict(), "w.pt")
    for name, count in SIZES.items():
        noise_bundle(f"data/{name}.npz", count, shape=(8, 8, 3), seed=count)
    return {"plugins": plugin, "pairs": "noise", "backbone": "small", "weights": "w.pt", "data": "data"}


def images_seen():
    """Without the few on which a network is tried."""
    counts = np.loadtxt("seen.txt")
    Path("seen.txt").unlink()
    return counts[counts > 8].sum()


def test_parts_give_the_same_bits_in_one_pass_and_are_removed(given):
    for workers in (1, 3):
        run(out=f"on{workers}", methods="mahalanobis", workers=workers, **given)
        assert images_seen() == sum(SIZES.values())
    assert predictions_in("on1") == predictions_in("on3")
    assert len(list(Path("on3/logs").iterdir())) == len(list(Path("on1/logs").iterdir())) + 3
    assert not list(Path("on3").glob("parts/*"))


@pytest.mark.slow
def test_a_failed_part_fails_its_row_and_the_next_run_mends_it(given, monkeypatch):
    run(methods="ordinary", workers=2, **given)
    monkeypatch.setenv("FAIL", "1")
    assert [each.status for each in run(methods="knn", workers=2, **given).runs] == ["done", "failed"]
    monkeypatch.delenv("FAIL")
    assert [each.status for each in run(methods="knn", workers=2, **given).runs] == ["done", "done"]


def test_a_finished_part_outlasts_an_interruption_a_clean_and_a_change_of_workers(given, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bench.execution.progress.Progress.finished", interrupt)
        patch.setattr(parts, "_size", lambda *_: 256)
        run(methods="mahalanobis", workers=0, **given)
    clean(Path("out"), Console(quiet=True), remove=True)
    run(methods="mahalanobis", workers=0, **given)
    assert images_seen() == sum(SIZES.values())
    assert Path("out/parts").is_dir() and not list(Path("out/parts").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("row", ["mahalanobis-layers", "outlier-odds-post-hoc", "rankfeat"])
def test_a_row_on_inner_maps_has_an_onnx_graph(given, row):
    runtime, plugin = pytest.importorskip("onnxruntime"), given["plugins"]
    write(plugin, PLUGINS.replace("Counter(), ", ""))
    torch.save(Registry([plugin]).networks["small"].plugin().build(3).state_dict(), "w.pt")
    results, x = run(methods=row, workers=0, **given), np.load("data/id_test.npz")["images"].transpose(0, 3, 1, 2)
    results.export("model", method=row, force=True, onnx=True)
    (scores,) = runtime.InferenceSession("model/model.onnx").run(["score"], {"x": (x / 255).astype("f4")})
    np.testing.assert_allclose(scores, results.predictions(row).score, rtol=1e-3)


def test_the_rows_on_channel_moments_share_a_pass_and_get_the_networks_own_values(given, monkeypatch):
    rows = {"methods": "mahalanobis-layers,outlier-odds-post-hoc", "workers": 0, **given}
    shared = run(out="shared", **rows).runs
    # Outlier odds also reads the features of the training images in another order, and of its 1,024 outliers.
    assert images_seen() == sum(SIZES.values()) + (further := SIZES["id_train"] + 1024)
    monkeypatch.setattr("bench.planning.plan._stores_moments", lambda *_: False)
    for ours, plain in zip(shared, run(out="plain", **rows).runs, strict=True):
        a, b = (each.predictions("id-only", "test-ood:ood").score for each in (ours, plain))
        np.testing.assert_allclose(a, b, atol=1e-3 * b.std())
    assert images_seen() >= 2 * sum(SIZES.values()) + further


@pytest.mark.slow
def test_a_command_times_and_imports_the_compiler_only_where_that_is_needed(given):
    probe = "import sys\nfrom bench import Detector\nclass Probe(Detector):\n    name = 'probe'\n"
    write(
        "methods/probe.py",
        f"{probe}    def score(self, _, f, __): return 0 * f[:, 0] + ('torch._dynamo' in sys.modules)",
    )
    flags = [each for name, value in given.items() for each in (f"--{name}", value)]
    flags += ["--tracking", "none", "--devices", "cpu", "--seeds", 1, "--epochs", 1]
    for out, row, section in (("given", "energy", "poster"), ("trained", "edl", "inference-time")):
        assert cli("run", "--out", out, "--methods", f"{row},probe", "--sections", section, *flags)[0] == 0
        assert bench.load(out).runs[-1].predictions("id-only").score.mean() == (out == "trained")
        assert bool(stored(out, "timings")) == (out == "trained")


@pytest.mark.slow
def test_a_plugin_can_use_the_fork_server_before_the_jobs_are_planned():
    pool = (
        "import multiprocessing as mp\nif not mp.parent_process(): mp.get_context('forkserver').Pool(1).map(abs, [1])"
    )
    write("methods/pooled.py", method_source("pooled", top=pool))
    assert cli("run", "--methods", "pooled", *SHORT)[0] == 0


def test_an_export_takes_the_fast_pass_also_in_inference_mode(given):
    results, pixels = run(methods="energy", workers=0, **given), np.load("data/id_test.npz")["images"]
    results.export("model", method="energy", force=True)
    with torch.inference_mode():
        model = bench.load_model("model", plugins=given["plugins"])
        scores = [each.score for each in model.predict(list(pixels))]
    np.testing.assert_allclose(scores, results.predictions("energy").score, rtol=1e-5)
    assert model._runtime.model.nets[0].features.__self__.fast.route.folds


@pytest.mark.slow
@pytest.mark.parametrize("mode", CALLERS_PRECISIONS)
def test_a_run_and_its_export_ignore_the_callers_precision(given, mode):
    def scores(out):
        results = run(methods="energy", workers=0, **given | {"out": out})
        results.export(f"{out}-model", method="energy", force=True)
        answers = bench.load_model(f"{out}-model", plugins=given["plugins"]).predict(list(pixels))
        return results.predictions("energy").score.tolist(), [each.score for each in answers]

    pixels = np.load("data/id_test.npz")["images"]
    with mode():
        found = scores("other")
    assert found == scores("usual")
