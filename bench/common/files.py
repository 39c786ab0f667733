"""Atomic writes, paths, and locks that say who holds them."""

import json
import os
import re
import shlex
import shutil
import socket
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from bench.common.errors import BenchError, type_of
from bench.common.hashing import digest


@contextmanager
def atomic_file(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A temporary path, beside `path` or under `scratch`, that replaces `path` if the block succeeds."""
    for folder in {path.parent, scratch or path.parent}:
        folder.mkdir(parents=True, exist_ok=True)
    draft = (scratch or path.parent) / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, scratch: Path) -> Iterator[Path]:
    """A temporary folder under `scratch` that becomes `path` if the block succeeds, unless that exists by then."""
    draft = scratch / f"{path.name}.{uuid.uuid4().hex[:8]}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            _flush(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.rename(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    with atomic_file(path) as draft:
        text = json.dumps(value, ensure_ascii=False, indent=indent)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_json(path: Path) -> Any:
    """The file's value, or None where it is absent or is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
        return None


def read_text(path: Path) -> str:
    return decoded(path.read_bytes())


def decoded(content: bytes) -> str:
    """A file that a person has saved: with a byte-order mark, in UTF-8, or as Excel and Notepad do in the West."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def check_format(stored: object, place: Path, newest: int) -> None:
    """Call it before reading anything else in stored JSON, since a newer format may differ in all else."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > newest:
        raise BenchError(f"{place} has format {version}, newer than {newest}. Upgrade bench.")


def expand_user(path: str | Path) -> Path:
    """With a leading ~ replaced, which a shell leaves alone in quotes and after an equals sign."""
    if "\0" in str(path):
        raise BenchError(f"{str(path)!r} is not a path: it holds a null character. Remove it.")
    # Unlike pathlib's, this leaves a name such as ~draft as it is.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def expanded(path: str | Path) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise BenchError(f"a folder or a file is given by its path, and not as {type_of(path)}.")
    return expand_user(path).resolve()


def as_typed(path: Path) -> str:
    """For a command that the user is to copy."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def sqlite_uri(path: Path) -> str:
    # Only what would end or alter the path in a URL is escaped, so that the usual address stays readable.
    return "sqlite:///" + re.sub(r"[%?#]", lambda match: quote(match[0]), path.as_posix())


def file_name(name: str) -> str:
    """`name` as one short, plain path component. Names that need changing get a suffix, so they stay distinct."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^a-z0-9_-]+", "-", letters.lower()).strip("-")[:80]
    return plain if plain == name and plain else f"{plain}-{digest(name)[:6]}".lstrip("-")


@contextmanager
def locked(folder: Path, wait: Callable[[str], None] | None = None) -> Iterator[None]:
    """Locks the folder. If another process holds it, this tells `wait` and waits; without `wait` it raises."""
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


def _flush(file: Path) -> None:
    """Otherwise a power cut could leave the new name on a file that is not yet written."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def plain_name(path: Path) -> str:
    """macOS stores an accent as two characters, and old archives as a byte that is no UTF-8."""
    return unicodedata.normalize("NFC", printable(path.name)).strip()


def printable(text: object) -> str:
    return str(text).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
