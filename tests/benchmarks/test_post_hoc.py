"""The post-hoc rows on ResNet-20 and `openood-cifar10`, beside a plain pass and pytorch-ood."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.config.grid import load_grid
from bench.plugins.registry import Registry
from tests.benchmarks.peer_post_hoc import SETS, SHARED
from tests.benchmarks.watching import watch
from tests.support import ROOT, noise_bundle, write

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads memory use from /proc")]
QUIET = ["--tracking", "none", "--sections", "poster", "--devices", "cpu"]
ON_FEATURES = [name for name in load_grid("post-hoc").methods if not Registry().methods[name].plugin.needs_pixels]

WIDE = """
from torch import nn
from bench import Images, Network, Pair

class Wide(Network):
    name = "wide"
    image_size = 8

    def build(self, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, 2048), nn.ReLU(), nn.Linear(2048, outputs))

class Noise(Pair):
    name = "noise"
    train, val, test = (Images("id", split) for split in ("train", "val", "test"))
    test_ood = {"ood": Images("ood", "test")}
"""


def test_against_a_plain_pass_and_pytorch_ood(benchmark, figure, real_data, field):
    pytest.importorskip("pytorch_ood")
    data, weights = (
        real_data if benchmark.enabled else Path("data").absolute(),
        field / "weights/resnet20_cifar10.safetensors",
    )
    for name in () if benchmark.enabled else SETS:
        bundle = np.load(real_data / f"{name}.npz")
        noise_bundle(
            data / f"{name}.npz",
            1,
            **{key: bundle[key][: 300 if "train" in name else 60] for key in ("images", "labels")},
        )
    given = ["--pairs", "openood-cifar10", "--backbone", "resnet20", "--weights", weights, "--data", data, *QUIET]

    def theirs(work):
        command = [sys.executable, "-m", "tests.benchmarks.peer_post_hoc", work, data, weights]
        return float(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)

    def ours(out, methods):
        return watch(out, "--methods", methods, *given).seconds

    every = ",".join(ON_FEATURES) if benchmark.enabled else "energy"
    runs = [
        (theirs, "plain"),
        (ours, "all", every),
        (theirs, "peer"),
        (ours, "shared", SHARED),
        (ours, "shared", "react"),
    ]
    plain, cold, peer, shared, more = benchmark.pedantic(lambda: [call(*arguments) for call, *arguments in runs])
    assert set(bench.load("shared").frame.status) == {"done"}
    text = f"{cold / plain:.2f}×: {cold:.0f} s, {plain:.0f} s"
    figure(f"{len(ON_FEATURES)} rows on features, against one pass", text, cold / plain, at_most=1.5)
    text = f"{peer / shared:.2f}× faster: {shared:.0f} s, {peer:.0f} s"
    figure("17 rows, against pytorch-ood with its cache", text, peer / shared, at_least=1.5)
    figure("One more row", f"{more / plain:.1%} of a pass: {more:.1f} s", more / plain, at_most=0.12)


def test_ten_times_the_training_features(benchmark, figure):
    plugin = write("wide.py", WIDE)
    torch.save(Registry([plugin]).networks["wide"].plugin().build(10).state_dict(), "w.pt")
    sizes, rows = ((10_000, 100_000), "mahalanobis,knn,vim,react,she,gmm") if benchmark.enabled else ((30, 60), "she")
    for size in sizes:
        for name, count in {"id_train": size, "id_val": 200, "id_test": 1000, "ood_test": 1001}.items():
            noise_bundle(f"data{size}/{name}.npz", count, classes=10, shape=(8, 8, 3), seed=count)
    given = [
        "--plugins",
        plugin,
        "--pairs",
        "noise",
        "--backbone",
        "wide",
        "--weights",
        "w.pt",
        "--methods",
        rows,
        *QUIET,
    ]
    few, many = benchmark.pedantic(lambda: [watch(f"out{n}", "--data", f"data{n}", *given) for n in sizes])
    assert set(bench.load(f"out{sizes[1]}").frame.status) == {"done"}
    name, time, memory = "Ten times the training features", many.seconds / few.seconds, many.worker_mb / few.worker_mb
    figure(f"{name} (2,048 wide)", f"{time:.1f}× the time", time, at_most=10)
    figure(f"{name}: a worker", f"{few.worker_mb:.0f} to {many.worker_mb:.0f} MB", memory, at_most=1.5)
