"""Ends helper processes when the command that started them does, however it ends."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress

COORDINATOR = "BENCH_COORDINATOR"
GC_THRESHOLD = 100_000
"""New objects between searches for cycles. At Python's own 700, those take a fifth of the time of importing torch."""
_PR_SET_PDEATHSIG = 1


def exit_with_coordinator() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    if sys.platform == "linux":
        import fcntl

        # A thread cannot act while a plugin is stuck in native code. The kernel can, when this pipe's other end closes.
        with suppress(OSError):
            fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=exit_with_parent, daemon=True).start()


# The fork server imports this first. Otherwise it would notice a dead coordinator only after importing torch.
if sys.platform == "linux" and (coordinator := os.environ.pop(COORDINATOR, None)):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(GC_THRESHOLD)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(coordinator):
        os._exit(1)
