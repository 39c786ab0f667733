"""What runs on a node: a Ray task that unpacks a job, runs it in a process of its own, and streams back all news."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ray
from filelock import FileLock

from bench.core.files import whole_file
from bench.core.keys import digest
from bench.core.loading import KINDS
from bench.jobs.events import EpochEnded, Event, Fault, JobEnded, Kind
from bench.jobs.executor import LocalExecutor
from bench.jobs.job import Job
from bench.jobs.ray.luggage import Luggage, Parcel, chunks_of, moved
from bench.store.folder import Store


@dataclass(frozen=True)
class Piece:
    """The next bytes of one of a result's files."""

    address: str
    name: str
    content: bytes


@dataclass(frozen=True)
class Saved:
    """The checkpoint of a result, so that a lost node costs no more than a kill does."""

    address: str
    content: bytes


@dataclass(frozen=True)
class Logged:
    content: bytes


News = Event | Piece | Saved | Logged | None
"""None says only that the node is alive."""


def engine_digest() -> str:
    """Of the code that a node brings itself."""
    engine = [file for file in Path(__file__).parents[2].rglob("*.py") if file.parent.name not in KINDS]
    return digest(sorted(file.read_text(encoding="utf-8") for file in engine))


def home() -> Path:
    """Of this command on this node."""
    context = ray.get_runtime_context()
    return Path(tempfile.gettempdir(), f"bench-{context.get_job_id()}-{context.get_node_id()[:12]}")


def tidy() -> None:
    shutil.rmtree(home(), ignore_errors=True)


def run_job(luggage: Luggage, device: str) -> Iterator[News]:
    yield None
    home().mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home()) as folder, ThreadPoolExecutor(1) as pool:
        store = Store(Path(folder))
        unpacking = pool.submit(_unpack, luggage.parcels, store, home())
        while not wait([unpacking], 1).done:
            yield None
        node = ray.get_runtime_context().get_node_id()[:12]
        yield Logged("".join(f"node {node} received {place}\n" for place in unpacking.result()).encode())
        files = {name: store.path(place) for name, place in luggage.plugins.items()}
        executor = LocalExecutor(store, files, luggage.timeout)
        try:
            with _importable([str(file.parent.parent) for file in files.values()]):
                executor.start(job := moved(luggage.job, store.root), device)
            yield from _follow(job, executor, store)
        finally:
            executor.stop()


def _unpack(parcels: Mapping[str, Parcel], store: Store, cache: Path) -> list[str]:
    """Returns what had to travel."""
    received = []
    for place, parcel in parcels.items():
        kept, target = cache / parcel.sha, store.path(place)
        with FileLock(cache / f"{parcel.sha}.lock"):
            if not kept.exists():
                with whole_file(kept) as draft, draft.open("wb") as file:
                    file.writelines(map(ray.get, parcel.chunks))
                received.append(place)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(kept, target)
    return received


def _follow(job: Job, executor: LocalExecutor, store: Store) -> Iterator[News]:
    log, logged, saved = store.log_path(job.key, job.title), 0, 0
    checkpoint = store.path(store.checkpoint_address(job.outputs[0]))
    had = [address for address in job.outputs if store.has(address)]
    while True:
        events: list[Event | None] = [event for _, event in executor.poll(1.0)]
        for event in events or [None]:
            if event is not None and log.exists() and len(content := log.read_bytes()) > logged:
                yield Logged(content[logged:])
                logged = len(content)
            if isinstance(event, EpochEnded) and (version := _content_if_newer(checkpoint, saved)):
                saved = version[0]
                yield Saved(job.outputs[0], version[1])
            if not isinstance(event, JobEnded):
                yield event
                continue
            for address in (each for each in job.outputs if each not in had and event.fault is None):
                for file in sorted(store.path(address).iterdir()):
                    yield from (Piece(address, file.name, chunk) for chunk in chunks_of(file))
            yield JobEnded(event.fault and _as_seen_from_home(event.fault, store))
            return


def _as_seen_from_home(fault: Fault, store: Store) -> Fault:
    if fault.kind is Kind.DISK:
        return Fault(f"its node could not write to {home()}", Kind.LOST)
    return Fault(re.sub(rf"{re.escape(str(store.root))}/plugins/\d+/", "", fault.cause), fault.kind)


def _content_if_newer(file: Path, version: int) -> tuple[int, bytes] | None:
    try:
        return (now, file.read_bytes()) if (now := file.stat().st_mtime_ns) != version else None
    except FileNotFoundError:
        return None


@contextmanager
def _importable(folders: list[str]) -> Iterator[None]:
    """A plugin may import helpers from its project, which is the current directory of the command."""
    before = list(sys.path)
    sys.path += folders
    try:
        yield
    finally:
        sys.path[:] = before
