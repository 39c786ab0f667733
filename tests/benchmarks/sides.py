"""One side of a comparison, in a process of its own: our allocator settings must not leak into the baseline's."""

import multiprocessing
import time
from contextlib import contextmanager, nullcontext

import torch

from bench.execution.fork_server import FOR_TRAINING, PRELOAD
from bench.execution.worker import tune_process
from bench.tasks.context import THREADS
from bench.training.devices import exact


@contextmanager
def side(setup, work, *arguments):
    """Yields a call that does the work once, and returns its seconds and its result."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([*PRELOAD, FOR_TRAINING])
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_serve, args=(theirs, setup, work, arguments))
    with theirs:
        process.start()

    def once():
        ours.send("go")
        return ours.recv()

    try:
        ours.recv()
        yield once
    finally:
        process.kill()
        process.join()


def _serve(pipe, setup, work, arguments):
    torch.set_num_threads(THREADS)
    # Both sides compute in float32.
    torch.backends.cudnn.allow_tf32 = False
    if ours := setup.__module__.endswith("our_loops"):
        tune_process(torch.device(work.device))
    torch.manual_seed(0)
    call = setup(work, *arguments)
    pipe.send("ready")
    while pipe.recv():
        start = time.perf_counter()
        # Each call reads a number back, which waits for the device.
        with exact(torch.device(work.device)) if ours else nullcontext():
            result = call()
        pipe.send((time.perf_counter() - start, result))
