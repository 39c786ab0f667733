"""`make benchmark` measures at full size. A plain test run uses tiny sizes, only to see that the benchmarks work."""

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
    """Records a measured figure for the summary, beside its target."""

    def record(name, value, target=""):
        benchmark.extra_info[name] = value
        if benchmark.enabled:
            request.config.stash.setdefault(FIGURES, []).append((name, value, target))

    return record


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash.get(FIGURES, []):
        hardware = cpu_name() if DEVICE == "cpu" else torch.cuda.get_device_name(DEVICE)
        terminalreporter.section(f"{hardware}, torch {torch.__version__}, one thread a process")
        for name, value, target in figures:
            terminalreporter.line(f"{name:58} {value:52} {target and 'target: ' + target}")
