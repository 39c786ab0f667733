"""What runs on a node: a Ray task that unpacks a job, runs it in a process of its own, and streams back its output."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import ray
from filelock import FileLock

from bench.common.files import atomic_file
from bench.common.hashing import digest
from bench.execution.events import EpochEnded, Event, Fault, FaultKind, JobEnded
from bench.execution.executor import LocalExecutor
from bench.execution.ray.files import JobFile, JobFiles, chunks_of, moved
from bench.planning.job import Job
from bench.plugins.loading import KINDS
from bench.store.folder import Store


@dataclass(frozen=True)
class ResultChunk:
    """The next bytes of a result's file, which has this `place` in the run folder."""

    place: str
    content: bytes


@dataclass(frozen=True)
class SavedCheckpoint:
    """The checkpoint of a result, so that a lost node costs no more than a kill does."""

    address: str
    content: bytes


@dataclass(frozen=True)
class LogChunk:
    content: bytes


Message = Event | ResultChunk | SavedCheckpoint | LogChunk | None
"""None says only that the node is alive."""


def engine_digest() -> str:
    """A hash of the installed engine, which must be the same on every node."""
    engine = [file for file in Path(__file__).parents[2].rglob("*.py") if file.parent.name not in KINDS]
    return digest(sorted(file.read_text(encoding="utf-8") for file in engine))


def home() -> Path:
    """This command's temporary folder on this node."""
    context = ray.get_runtime_context()
    return Path(tempfile.gettempdir(), f"bench-{context.get_job_id()}-{context.get_node_id()[:12]}")


def clean_up() -> None:
    shutil.rmtree(home(), ignore_errors=True)


def run_job(job_files: JobFiles, device: str) -> Iterator[Message]:
    yield None
    home().mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home()) as folder, ThreadPoolExecutor(1) as pool:
        store = Store(Path(folder))
        unpacking = pool.submit(_unpack, job_files.by_path, store, home())
        while not wait([unpacking], 1).done:
            yield None
        node = ray.get_runtime_context().get_node_id()[:12]
        yield LogChunk("".join(f"node {node} received {place}\n" for place in unpacking.result()).encode())
        files = {name: store.path(at) if isinstance(at, str) else at for name, at in job_files.plugins.items()}
        executor, import_path = LocalExecutor(store, files, job_files.timeout), list(sys.path)
        # A plugin may import helpers from its project, which is the current directory of the command.
        sys.path += [str(file.parent.parent) for file in files.values() if isinstance(file, Path)]
        try:
            executor.start(job := moved(job_files.job, store.root), device)
            yield from _follow(job, executor, store)
        finally:
            executor.stop()
            sys.path[:] = import_path


def _unpack(by_path: Mapping[str, JobFile], store: Store, cache: Path) -> list[str]:
    """Returns the files that were not in the node's cache."""
    received = []
    for place, job_file in by_path.items():
        kept, target = cache / job_file.sha, store.path(place)
        with FileLock(cache / f"{job_file.sha}.lock"):
            if not kept.exists():
                with atomic_file(kept) as draft, draft.open("wb") as file:
                    file.writelines(map(ray.get, job_file.chunks))
                received.append(place)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(kept, target)
    return received


def _follow(job: Job, executor: LocalExecutor, store: Store) -> Iterator[Message]:
    log, logged, saved = store.log_path(job.key, job.title), 0, 0
    checkpoint = store.path(store.checkpoint_address(job.outputs[0]))
    had = [address for address in job.outputs if store.has(address)]
    while True:
        events: list[Event | None] = [event for _, event in executor.poll(1.0)]
        for event in events or [None]:
            if event is not None and log.exists() and len(content := log.read_bytes()) > logged:
                yield LogChunk(content[logged:])
                logged = len(content)
            if isinstance(event, EpochEnded) and (version := _content_if_newer(checkpoint, saved)):
                saved = version[0]
                yield SavedCheckpoint(job.outputs[0], version[1])
            if not isinstance(event, JobEnded):
                yield event
                continue
            for address in (each for each in job.outputs if each not in had and event.fault is None):
                for file in sorted(store.path(address).iterdir()):
                    yield from (ResultChunk(f"{address}/{file.name}", chunk) for chunk in chunks_of(file))
            yield JobEnded(event.fault and _for_coordinator(event.fault, store))
            return


def _for_coordinator(fault: Fault, store: Store) -> Fault:
    if fault.kind is FaultKind.DISK:
        return Fault(f"its node could not write to {home()}", FaultKind.LOST)
    return Fault(re.sub(rf"{re.escape(str(store.root))}/plugins/\d+/", "", fault.cause), fault.kind)


def _content_if_newer(file: Path, version: int) -> tuple[int, bytes] | None:
    try:
        return (now, file.read_bytes()) if (now := file.stat().st_mtime_ns) != version else None
    except FileNotFoundError:
        return None
