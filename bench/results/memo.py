"""The metrics that a report has computed, kept by the checksums of their predictions so that the next one is quick."""

from functools import cache
from pathlib import Path
from typing import Any

from bench.common.checksums import read_checked, sha256, write_checked
from bench.common.hashing import digest
from bench.core.metric import Metric
from bench.plugins.loading import code_of

Memo = dict[str, list[Any]]
_FILE = "report/.metrics.json"


def read_memo(out: Path) -> Memo:
    stored = read_checked(out / _FILE)
    return stored["values"] if stored and stored.get("code") == measuring_code() else {}


def write_memo(out: Path, memo: Memo) -> None:
    write_checked(out / _FILE, {"code": measuring_code(), "values": memo})


@cache
def measuring_code(*metrics: type[Metric]) -> str:
    """A hash of the modules that measure a run, and of these plugins."""
    modules = ("metrics", "curves", "stats", "results/measures", "results/runs")
    return digest([sha256(Path(__file__).parents[1] / f"{name}.py") for name in modules], list(map(code_of, metrics)))
