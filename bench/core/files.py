"""Writing so that a reader sees the whole or nothing, and locks that say who holds them."""

import json
import os
import re
import shutil
import socket
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bench.core.errors import BenchError
from bench.core.keys import digest


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path, scratch: Path) -> Iterator[Path]:
    """A temporary folder under `scratch` that becomes `path` when the block ends well, unless another was first."""
    draft = scratch / f"{path.name}.{uuid.uuid4().hex[:8]}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.rename(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, value: object) -> None:
    with whole_file(path) as draft:
        draft.write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")


def read_json(path: Path) -> Any:
    """The file's value, or None where it is absent or is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def file_name(name: str) -> str:
    """`name` as one short, plain path component. Names that need changing get a suffix, so they stay distinct."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^a-z0-9_-]+", "-", letters.lower()).strip("-")[:80]
    return plain if plain == name and plain else f"{plain}-{digest(name)[:6]}".lstrip("-")


@contextmanager
def locked(folder: Path, wait: Callable[[str], None] | None = None) -> Iterator[None]:
    """Holds the folder. If another process has it: says so to `wait` and waits, or without `wait` refuses."""
    lock, holder = FileLock(folder / ".lock"), folder / ".holder"
    try:
        lock.acquire(timeout=1)
    except Timeout:
        message = f"{folder} is in use by {read_json(holder) or 'another command'}"
        if wait is None:
            raise BenchError(f"{message}. Wait for it to end, or choose another --out.") from None
        wait(f"{message}; waiting for it.")
        lock.acquire()
    try:
        write_json(holder, f"process {os.getpid()} on {socket.gethostname()}")
        yield
    finally:
        with suppress(OSError):
            holder.unlink()
        lock.release()


def is_locked(folder: Path) -> bool:
    if not (folder / ".holder").exists():
        return False
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False
