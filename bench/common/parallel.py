"""Spreads a command's own work over the cores."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
WORKERS = min(8, os.cpu_count() or 1)
_calls: Sequence[Callable[[], Any]] = ()


def in_threads(function: Callable[[T], object], items: Iterable[T]) -> None:
    """For work in NumPy or hashlib, which let other threads run."""
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(function, items))


def in_processes(calls: Sequence[Callable[[], T]]) -> list[T]:
    """In forks of this process. Where a fork is not safe, the calls run here in turn.

    joblib's forks hang when one of them is killed, and its other workers each import everything again.
    """
    global _calls
    if sys.platform != "linux" or threading.active_count() > 1 or min(WORKERS, len(calls)) < 2:
        return [call() for call in calls]
    _calls = calls
    try:
        with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("fork"), _follow_parent) as pool:
            return list(pool.map(_call, range(len(calls))))
    finally:
        _calls = ()


def _follow_parent() -> None:
    """Ctrl-C is the command's to handle, and a fork must not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # prctl(PR_SET_PDEATHSIG)
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)


def _call(index: int) -> Any:
    return _calls[index]()
