"""`make benchmark` measures at full size. A plain test run uses tiny sizes, only to see that the benchmarks work."""

import math

import pytest
import torch

from bench.store.provenance import cpu_name
from tests.benchmarks.workload import Workload

FIGURES = pytest.StashKey[list]()
DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def work(benchmark):
    return Workload(DEVICE) if benchmark.enabled else Workload(DEVICE, train=32, val=16, gan_width=2, steps=1, rounds=1)


@pytest.fixture
def figure(benchmark, request):
    """Records a figure for the summary. At full size, a `value` outside its bounds fails the test when it ends."""
    missed = []

    def record(name, text, value=None, *, at_least=-math.inf, at_most=math.inf):
        benchmark.extra_info[name] = text
        if not benchmark.enabled:
            return
        bounds = {"at least": at_least, "at most": at_most}
        target = " and ".join(f"{side} {bound:g}" for side, bound in bounds.items() if math.isfinite(bound))
        request.config.stash.setdefault(FIGURES, []).append((name, text, target))
        if target and not at_least <= value <= at_most:
            missed.append(f"{name}: {value:.3g}, and the target is {target}")

    yield record
    assert not missed


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash.get(FIGURES, []):
        hardware = cpu_name() if DEVICE == "cpu" else torch.cuda.get_device_name(DEVICE)
        terminalreporter.section(f"{hardware}, torch {torch.__version__}, one thread a process")
        for name, value, target in figures:
            terminalreporter.line(f"{name:58} {value:52} {target and 'target: ' + target}")
