"""The run folder. Each result is a subfolder, named by its key, that appears whole or not at all."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common.checksums import altered, checksums, read_checked, write_checked
from bench.common.errors import BenchError
from bench.common.files import atomic_folder, file_name, is_locked, locked, read_json, write_json

FORMAT = 4
REPORT_STATE = ".state.json"

Address = str
"""A result's place in the run folder, such as `fits/<key>`."""


@dataclass(frozen=True)
class Failure:
    job: str
    cause: str
    log: str
    """Relative to the run folder."""


@dataclass(frozen=True)
class Draft:
    """A result being written: files go in `path`, and what is known about them in `record`."""

    path: Path
    record: dict[str, Any]


@dataclass(frozen=True)
class Store:
    root: Path

    @contextmanager
    def held(self) -> Iterator[None]:
        """Makes the folder, and keeps other commands from writing to it."""
        self.root.mkdir(parents=True, exist_ok=True)
        with locked(self.root):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.set_running([])
            yield

    @property
    def scratch(self) -> Path:
        return self.root / ".scratch"

    def path(self, address: Address) -> Path:
        if Path(address).is_absolute() or ".." in Path(address).parts:
            raise BenchError(f"{self.root} names a result outside itself ({address}). Its manifest has been altered.")
        return self.root / address

    def has(self, address: Address) -> bool:
        return (self.path(address) / "record.json").is_file()

    def record(self, address: Address) -> dict[str, Any]:
        record = read_checked(self.path(address) / "record.json")
        if record is None:
            raise BenchError(f"{self.path(address)} is damaged. Run the grid again to remake it.")
        return record

    @contextmanager
    def writing(self, address: Address) -> Iterator[Draft]:
        with atomic_folder(self.path(address), self.scratch) as path:
            draft = Draft(path, {"format": FORMAT})
            yield draft
            for file in path.iterdir():
                # safetensors makes its files private, whatever the umask says.
                file.chmod(path.stat().st_mode & 0o666)
            write_checked(path / "record.json", draft.record | {"finished": time.time(), "files": checksums(path)})

    def is_intact(self, address: Address) -> bool:
        """Whether the result is there, with every file as it was written."""
        return not self.damage(address)

    def damage(self, address: Address) -> str:
        """Names the first file of the result that is not as it was written; empty if it is intact."""
        folder = self.path(address)
        record = read_checked(folder / "record.json")
        for name in altered(folder, record["files"]) if record else ["record.json"]:
            return f"{address}/{name} is {'damaged' if (folder / name).exists() else 'gone'}"
        return ""

    def checkpoint_address(self, address: Address) -> Address:
        return f"checkpoints/{address.replace('/', '-')}"

    def set_aside(self, address: Address) -> Path:
        target = self.root / "damaged" / f"{address.replace('/', '-')}-{time.time_ns()}"
        target.parent.mkdir(exist_ok=True)
        return self.path(address).rename(target)

    def log_path(self, job_key: str, title: str) -> Path:
        return self.root / "logs" / f"{file_name(title).rpartition('-')[0]}-{job_key[:8]}.log"

    def failure(self, job_key: str) -> Failure | None:
        stored = read_json(self._failure_path(job_key))
        try:
            return Failure(**stored)
        except TypeError:
            return None

    def set_failure(self, job_key: str, failure: Failure | None) -> None:
        if failure is None:
            self._failure_path(job_key).unlink(missing_ok=True)
        else:
            write_json(self._failure_path(job_key), vars(failure))

    def running(self) -> set[str]:
        """The keys of the jobs that a live command is running."""
        return set(read_json(self.scratch / "running.json") or ()) if is_locked(self.root) else set()

    def set_running(self, job_keys: list[str]) -> None:
        if read_json(self.scratch / "running.json") != job_keys:
            write_json(self.scratch / "running.json", job_keys)

    def _failure_path(self, job_key: str) -> Path:
        return self.path(f"failures/{job_key}.json")
