"""`bench report` on a folder of the full grid's size."""

import time
from pathlib import Path

import pytest

from tests.reports.enlarged import enlarged
from tests.support import cli

pytestmark = pytest.mark.slow
FULL = {"mnist": 10_000, "svhn": 26_032, "cifar5": 5_000}


def test_a_first_report_a_repeat_and_one_with_other_options(benchmark, figure, small_demo):
    out = enlarged(small_demo, Path("out").absolute(), *((FULL, 5) if benchmark.enabled else ({"tiny": 50}, 1)))

    def seconds(*options):
        start = time.perf_counter()
        assert cli("report", out, *options)[0] == 0
        return time.perf_counter() - start

    first, again, other = benchmark.pedantic(lambda: [seconds(), seconds(), seconds("--percent")])
    text = f"{first:.0f} s; again {again:.1f} s; in percent {other:.0f} s"
    figure("A report of the full grid's size, and its repeat", text, again / first, at_most=0.2)
