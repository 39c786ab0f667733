"""Runs each job in the calling process, so that `print` and `breakpoint()` work in a plugin."""

import bdb
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from bench.common.errors import BenchError
from bench.execution.events import EpochEnded, Event, Fault, JobEnded, Warned
from bench.execution.worker import device_name, devices_of, fault_of
from bench.planning.job import Job
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store
from bench.store.provenance import software
from bench.tasks.context import THREADS, Context
from bench.training.devices import exact
from bench.training.seeding import seeded


class InProcessExecutor:
    def __init__(self, store: Store, files: PluginFiles) -> None:
        self.store, self.files = store, files
        self._waiting: list[tuple[Job, str]] = []

    def start(self, job: Job, device: str) -> None:
        self._waiting.append((job, device))

    def poll(self, seconds: float) -> list[tuple[Job, Event]]:
        job, name = self._waiting.pop(0)
        events: list[Event] = []

        def on_epoch(measured: dict[str, float]) -> None:
            events.append(EpochEnded(round(measured["epoch"])))

        device, mps = devices_of(name)
        provenance = {**software(), "device": device_name(name), "threads": THREADS}
        context = Context(
            self.store, device, self.files, provenance, on_epoch, lambda text: events.append(Warned(text)), mps
        )
        fault = None
        try:
            with _as_in_a_worker(device):
                job.task.run(context)
        except bdb.BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            fault = self._failed(job, error)
        return [(job, event) for event in (*events, JobEnded(fault))]

    def stop(self) -> None:
        self._waiting.clear()

    def _failed(self, job: Job, error: Exception) -> Fault:
        fault, log = fault_of(error, self.files, self.store), self.store.log_path(job.key, job.title)
        text = "".join(traceback.format_exception(error))
        log.parent.mkdir(exist_ok=True)
        log.write_text(text, encoding="utf-8")
        if not isinstance(error, BenchError):
            print(text, end="", file=sys.stderr)
        return fault


@contextmanager
def _as_in_a_worker(device: torch.device) -> Iterator[None]:
    """The same settings give the same bits. The caller's own are put back."""
    threads, flushes = torch.get_num_threads(), not torch.tensor(1e-39).mul(1).item()
    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    try:
        on_device = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
        with on_device, seeded(0), exact(device), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushes)
