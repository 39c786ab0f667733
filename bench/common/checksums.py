"""Finds files that are no longer as they were written."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from bench.common.files import read_json, write_json

_CHECKSUM = "checksum"


def checksums(folder: Path) -> dict[str, str]:
    return {file.name: sha256(file) for file in sorted(folder.iterdir())}


def altered(folder: Path, expected: Mapping[str, str]) -> list[str]:
    """The files that are gone, or whose content has changed."""
    return [name for name, sha in expected.items() if not (folder / name).is_file() or sha256(folder / name) != sha]


def sha256(file: Path) -> str:
    return file_hash(file, "sha256")


def file_hash(file: Path, algorithm: str) -> str:
    stat = file.stat()
    return _file_hash(file, algorithm, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def write_checked(path: Path, value: Mapping[str, Any]) -> None:
    """JSON that carries its own checksum."""
    write_json(path, {**value, _CHECKSUM: _checksum(value)})


def read_checked(path: Path) -> dict[str, Any] | None:
    """None where the file is absent or its values have changed. A change of layout alone does no harm."""
    stored = read_json(path)
    return stored if isinstance(stored, dict) and stored.pop(_CHECKSUM, None) == _checksum(stored) else None


def _checksum(value: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@lru_cache(maxsize=1 << 16)
def _file_hash(file: Path, algorithm: str, *_version: int) -> str:
    empty: Any = hashlib.new(algorithm, usedforsecurity=False)
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: empty).hexdigest()


def versions_of(files: Sequence[Path]) -> str:
    """It changes when any of them does, and reads none."""
    versions = hashlib.sha256()
    for file in files:
        versions.update(bytes(file) + b"\0")
        with suppress(OSError):
            stat = file.stat()
            versions.update(f"{stat.st_size} {stat.st_mtime_ns} {stat.st_mode}\0".encode())
    return versions.hexdigest()
