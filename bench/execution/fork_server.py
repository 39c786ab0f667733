"""On Linux, workers are forked from a server that has imported what they need. This module itself imports no torch."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import forkserver
from pathlib import Path

from bench.execution.orphans import COORDINATOR, GC_THRESHOLD

PIPE = "BENCH_IMPORTS_PIPE"
# Nothing preloaded may touch CUDA.
PRELOAD = [
    "bench.execution.orphans",
    "torch",
    "bench.tasks.models",
    "bench.tasks.features",
    "bench.tasks.given",
    "bench.tasks.timings",
    "numpy.ma",
    "bench.execution.worker",
]
# An optimiser imports this, which takes as long as torch itself.
FOR_TRAINING = "torch._dynamo"
_IF_USED = ("torchvision", "timm", "transformers.modeling_utils")
_waiting: list[int] = []
"""The pipe to a server that was started early, until it is told what else to import."""


def start_early() -> None:
    """Lets the server import on another core while the command does. It is for a process that runs one grid."""
    gc.set_threshold(GC_THRESHOLD)
    if sys.platform == "linux":
        theirs, ours = os.pipe()
        _waiting.append(ours)
        forkserver.set_forkserver_preload([*PRELOAD, "bench.execution.further_imports"])
        with _environment(**{PIPE: f"/proc/{os.getpid()}/fd/{theirs}"}):
            forkserver.ensure_running()


def finish_imports(*, trains: bool) -> None:
    """Tells a server that was started early what the jobs need."""
    while _waiting:
        os.write(_waiting.pop(), f"{' '.join(_further(trains=trains))}\n".encode())


@contextmanager
def starting_worker() -> Iterator[None]:
    """A server that is not running, or that has been killed, starts in this block."""
    finish_imports(trains=False)
    if sys.platform == "linux":
        forkserver.set_forkserver_preload([*PRELOAD, *_further(trains=True)])
    with _environment():
        yield


def _further(*, trains: bool) -> Sequence[str]:
    # A copy, since the thread that logs to MLflow may be importing.
    used = [name for name in sys.modules.copy() if name in _IF_USED or name.startswith("bench.data.kinds.")]
    return [*used, *([FOR_TRAINING] if trains else [])]


@contextmanager
def _environment(**more: str) -> Iterator[None]:
    """A fork server would look in the current directory first, and might preload another copy of bench from there."""
    wanted = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path)}
    wanted |= {COORDINATOR: str(os.getpid()), **more}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(before)
