"""`bench.evaluate` with ten times the samples."""

from pathlib import Path

import pytest

from tests.benchmarks.watching import measured

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads memory use from /proc")]


def test_ten_times_the_samples(benchmark, figure):
    sizes = (5_000, 50_000) if benchmark.enabled else (300, 600)
    few, many = benchmark.pedantic(lambda: [measured("in_memory", "growing", each) for each in sizes])
    assert few["rows"] == many["rows"] > 30
    time, memory = (many[each] / few[each] for each in ("seconds", "mb"))
    name = "In memory: ten times the samples"
    figure(name, f"{time:.1f}× the time: {few['seconds']:.0f} s, {many['seconds']:.0f} s", time, at_most=12)
    figure(f"{name}, own memory", f"{memory:.2f}×: {few['mb']:.0f} to {many['mb']:.0f} MB", memory, at_most=1.5)
