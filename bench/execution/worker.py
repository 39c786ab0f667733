"""The process that runs one job. It writes files and its log, and reports through a pipe; it never talks to MLflow."""

import ctypes
import errno
import faulthandler
import gc
import os
import signal
import sys
import textwrap
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from bench.common.errors import BenchError, describe_disk_error
from bench.core.parameters import defaults_of
from bench.execution.events import EpochEnded, Fault, FaultKind, Warned
from bench.execution.orphans import exit_with_coordinator
from bench.plugins.loading import PluginFiles, describe_failure
from bench.store.folder import Store
from bench.store.provenance import cpu_name
from bench.tasks.context import THREADS, Context, Task
from bench.training.devices import exact, lacks_room
from bench.training.recipe import Recipe

# A longer log keeps its beginning and its end.
MOST_BYTES = 1 << 20
_KEPT = MOST_BYTES // 4
_LOCK = threading.Lock()


@dataclass(frozen=True)
class WorkerInput:
    title: str
    task: Task
    device: str
    store: Store
    log: Path
    files: PluginFiles
    software: Mapping[str, str]
    environment: Mapping[str, str]


def work(given: WorkerInput, pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group; the coordinator decides what stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_coordinator()
    # A cycle may hold a large tensor, so a job looks for them as often as Python does, but among its own objects.
    gc.freeze()
    gc.set_threshold(700)
    with suppress(OSError):
        # When memory runs out, Linux is to end a job and not the command.
        Path("/proc/self/oom_score_adj").write_text("500")
    # The fork server keeps the environment of its start, which may be an earlier run's.
    os.environ.clear()
    os.environ.update(given.environment)

    def on_epoch(measured: dict[str, float]) -> None:
        print("  ".join(f"{name} {value:.5g}" for name, value in measured.items()), flush=True)
        pipe.send(EpochEnded(round(measured["epoch"])))

    def warn(text: str) -> None:
        pipe.send(Warned(text))

    status = 0
    try:
        write_output_to(given.log)
        print(f"{given.title}, on {given.device}", flush=True)
        device, mps = devices_of(given.device)
        tune_process(device)
        provenance = {**given.software, "device": device_name(given.device), "threads": THREADS}
        with exact(device):
            given.task.run(Context(given.store, device, given.files, provenance, on_epoch, warn, mps))
    except BaseException as error:
        status = 1
        pipe.send(fault_of(error, given.files, given.store))
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        shorten(given.log)
        # A thread that a plugin left running must not keep the slot.
        os._exit(status)


def devices_of(name: str) -> tuple[torch.device, torch.device | None]:
    """The job's device, and its accelerator."""
    return (torch.device("cpu"), torch.device(name)) if name == "mps" else (torch.device(name), None)


def device_name(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    return f"{cpu_name()} ({'MPS' if device == 'mps' else torch.backends.cpu.get_cpu_capability()})"


def tune_process(device: torch.device) -> None:
    torch.set_num_threads(THREADS)
    # Weight decay drives dead units' weights to denormal values, on which some CPUs are many times slower.
    # The trained weights depend on this.
    torch.set_flush_denormal(True)
    keep_freed_memory()
    if device.type == "cuda":
        torch.cuda.set_device(device)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at every step, and then faults each page in again."""
    trim_threshold, mmap_max = -1, -4
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 1 << 30)


def fault_of(error: BaseException, files: PluginFiles, store: Store) -> Fault:
    if isinstance(error, BenchError):
        return Fault(str(error))
    if lacks_room(error):
        return Fault("the GPU ran out of memory", FaultKind.DEVICE_MEMORY)
    passed = {Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)}
    paths = (each if isinstance(each, Path) else each.file for each in files.values())
    plugin = next((file for file in paths if file in passed), None)
    if not plugin and (number := _disk_errno(error)):
        return Fault(describe_disk_error(OSError(number, os.strerror(number), str(store.root))), FaultKind.DISK)
    text = describe_failure(error, plugin) if plugin else f"{type(error).__name__}: {error}"
    # Libraries often end a message's first line with a colon, and give the cause below it.
    return Fault(textwrap.shorten(text[:2000], 500, placeholder=" …"))


def _disk_errno(error: BaseException) -> int | None:
    """safetensors keeps only the text of an error, and NumPy reports a full disk as a short write."""
    if isinstance(error, OSError) and "requested and" in str(error):
        return errno.ENOSPC
    numbers = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EFBIG)
    return next((number for number in numbers if os.strerror(number) in str(error)), None)


def write_output_to(log: Path) -> None:
    """Straight to the file, since a pipe would lose the last words of a crash."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    faulthandler.enable()
    threading.Thread(target=_watch, args=[log], daemon=True).start()


def shorten(log: Path) -> None:
    with _LOCK, suppress(OSError), log.open("rb+") as file:
        if file.seek(0, os.SEEK_END) > MOST_BYTES:
            file.seek(-_KEPT, os.SEEK_END)
            end = file.read(_KEPT)
            file.truncate(file.seek(_KEPT))
            file.write(b"\n[The middle of this log is left out, for its size.]\n" + end)


def _watch(log: Path) -> None:
    while True:
        time.sleep(1)
        shorten(log)


# pydantic's first use takes longer than many a job, so the fork server does that once for all.
defaults_of(Recipe)
