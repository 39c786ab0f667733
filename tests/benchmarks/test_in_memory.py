"""`bench.evaluate` beside a plain pass and pytorch-ood, and with ten times the samples."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.benchmarks.peer_post_hoc import SETS
from tests.support import ROOT, noise_bundle

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads memory use from /proc")]


def measured(module, *arguments):
    command = [sys.executable, "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)


def test_against_a_plain_pass_and_pytorch_ood(benchmark, figure, real_data, field):
    pytest.importorskip("pytorch_ood")
    given = real_data if benchmark.enabled else Path("data").absolute(), field / "weights/resnet20_cifar10.safetensors"
    for name in () if benchmark.enabled else SETS:
        bundle, count = np.load(real_data / f"{name}.npz"), 300 if "train" in name else 60
        noise_bundle(given[0] / f"{name}.npz", 1, images=bundle["images"][:count], labels=bundle["labels"][:count])
    runs = [
        ("peer_post_hoc", "plain"),
        ("in_memory", "cifar", "all"),
        ("peer_post_hoc", "peer"),
        ("in_memory", "cifar", "shared"),
    ]
    plain, every, peer, shared = benchmark.pedantic(lambda: [measured(*each, *given) for each in runs])
    assert every["rows"] > shared["rows"] == 17
    ratio = every["seconds"] / plain
    text = f"{ratio:.2f}×: {every['seconds']:.0f} s, {plain:.0f} s"
    figure(f"In memory: {every['rows']} rows, against one pass", text, ratio, at_most=1.1)
    ratio = peer / shared["seconds"]
    text = f"{ratio:.2f}× faster: {shared['seconds']:.0f} s, {peer:.0f} s"
    figure("In memory: 17 rows, against pytorch-ood", text, ratio, at_least=3)
    added = every["add"] + every["table"]
    figure(
        "In memory: `add`, and its table", f"{added / plain:.2%} of a pass: {added:.2f} s", added / plain, at_most=0.01
    )


def test_ten_times_the_samples(benchmark, figure):
    sizes = (5_000, 50_000) if benchmark.enabled else (300, 600)
    few, many = benchmark.pedantic(lambda: [measured("in_memory", "growing", each) for each in sizes])
    assert few["rows"] == many["rows"] > 30
    time, memory = (many[each] / few[each] for each in ("seconds", "mb"))
    name = "In memory: ten times the samples"
    figure(name, f"{time:.1f}× the time: {few['seconds']:.0f} s, {many['seconds']:.0f} s", time, at_most=12)
    figure(f"{name}, own memory", f"{memory:.2f}×: {few['mb']:.0f} to {many['mb']:.0f} MB", memory, at_most=1.5)
