"""The post-hoc rows on ResNet-20 and `openood-cifar10`, beside a plain pass and pytorch-ood."""

import compileall
import math
from pathlib import Path
from statistics import fmean, median

import joblib
import numpy as np
import pytest
import torch

import bench
from bench.config.grid import load_grid
from bench.plugins.registry import Registry
from tests.benchmarks.peer_post_hoc import SETS, SHARED
from tests.benchmarks.watching import measured, watch
from tests.support import ROOT, noise_bundle, write

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads memory use from /proc")]
QUIET = ["--tracking", "none", "--sections", "poster", "--devices", "cpu"]
PLUGINS = {name: Registry().methods[name].plugin for name in load_grid("post-hoc").methods}
ON_FEATURES = [
    name for name, each in PLUGINS.items() if not (each.needs_pixels or getattr(each, "reads_moments", False))
]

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
        return measured("peer_post_hoc", work, data, weights)

    def command(out, methods):
        return watch(out, "--methods", methods, *given)

    def in_memory(methods):
        return measured("in_memory", "cifar", methods, data, weights)

    def in_turn():
        every = ",".join(ON_FEATURES) if benchmark.enabled else "energy"
        # The machine's speed drifts, so there is a plain pass on either side of what is compared with it.
        found = {"before": theirs("plain"), "command": command("all", every), "evaluate": in_memory(every)}
        found |= {"default": in_memory("default"), "shared": command("shared", SHARED).seconds}
        found["more"] = median(command("shared", each).seconds for each in ("react", "ash", "residual"))
        return found | {"after": theirs("plain"), "shared in memory": in_memory(SHARED), "peer": theirs("peer")}

    # An installed package has its bytecode, and the images are resized once.
    compileall.compile_dir(ROOT / "bench", quiet=1)
    watch("all", "--methods", "energy", "--dry-run", *given)
    found = benchmark.pedantic(in_turn)
    assert set(bench.load("shared").frame.status) == {"done"}
    assert found["default"]["rows"] > found["shared in memory"]["rows"] == 17
    plain, default = fmean([found["before"], found["after"]]), found["default"]
    on_features = sum(each["seconds"] for each in found["command"].records if "moments" in each)
    figure("A plain pass, before and after", f"{found['before']:.0f} s, {found['after']:.0f} s")
    for name, seconds, most in (
        (f"{len(ON_FEATURES)} rows on features, the whole command", found["command"].seconds, 0.7),
        ("Of that, the features, if no worker idled", on_features / joblib.cpu_count(), math.inf),
        ("The same through bench.evaluate", found["evaluate"]["seconds"], 0.65),
        (f"Its {default['rows']} default rows", default["seconds"], 0.8),
        ("One more row from the command line", found["more"], 0.04),
        ("One more row by `add`, with its table", default["add"] + default["table"], 0.01),
    ):
        figure(name, f"{seconds / plain:.3f} of a pass: {seconds:.1f} s", seconds / plain, at_most=most)
    for name, seconds in (("the command", found["shared"]), ("bench.evaluate", found["shared in memory"]["seconds"])):
        text = f"{found['peer'] / seconds:.2f}× faster: {seconds:.0f} s, {found['peer']:.0f} s"
        figure(f"17 rows against pytorch-ood: {name}", text, found["peer"] / seconds, at_least=4.5)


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
