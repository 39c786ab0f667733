"""The run folder. Each result is a subfolder, named by its key, that appears whole or not at all."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy

from bench.common.checksums import altered, checksums, read_checked, sha256, write_checked
from bench.common.errors import BenchError
from bench.common.files import atomic_file, atomic_folder, file_name, is_locked, locked, read_json, write_json
from bench.common.spreadsheet import read_written
from bench.common.words import grouped
from bench.data.info import DataInfo
from bench.data.previews import Previews
from bench.data.sets import SampleSet, write_rows

if TYPE_CHECKING:
    from torch import Tensor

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

    def save_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        safetensors.numpy.save_file({key: np.ascontiguousarray(each) for key, each in arrays.items()}, self.path / name)

    def save_tensors(self, name: str, tensors: Mapping[str, "Tensor"]) -> None:
        from safetensors.torch import save_file

        save_file(dict(tensors), self.path / name)

    def save_set(self, batches: Iterator[np.ndarray], labels: np.ndarray) -> None:
        """Samples as a set stores them, which `Store.sample_set` opens."""
        first = next(batches)
        write_rows(self.path, chain([first], batches), (len(labels), *first.shape[1:]), first.dtype.str)
        np.save(self.path / "labels.npy", labels)

    def duplicate(self, name: str, new_name: str) -> None:
        shutil.copyfile(self.path / name, self.path / new_name)


@dataclass(frozen=True)
class Store:
    root: Path

    is_lasting: ClassVar[bool] = True
    """Whether it outlives the process, so that a fit's checkpoint is of use."""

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

    def copy(self, address: Address, draft: Draft) -> None:
        """Gives the draft that result's files."""
        for name in self.record(address)["files"]:
            shutil.copyfile(self.path(address) / name, draft.path / name)

    def arrays(self, address: Address, name: str) -> dict[str, np.ndarray]:
        """Empty if there is no such file."""
        file = self.path(address) / name
        try:
            return safetensors.numpy.load_file(file) if file.is_file() else {}
        except safetensors.SafetensorError:
            raise BenchError(f"{file} is damaged. Run the grid again to remake it.") from None

    def tensors(self, address: Address, name: str) -> dict[str, "Tensor"]:
        from safetensors.torch import load_file

        return load_file(self.path(address) / name)

    def sample_set(self, address: Address, count: int, kind: str = "numbers") -> SampleSet:
        return SampleSet(self.path(address), count, address, kind=kind)

    def samples(self, data_key: str) -> dict[str, np.ndarray]:
        """A few samples of that data. Empty where the folder has none; the next run writes them."""
        try:
            return self.arrays("samples", f"{data_key}.safetensors")
        except BenchError:
            return {}

    def save_samples(self, data_key: str, samples: Mapping[str, np.ndarray]) -> None:
        with atomic_file(self.path(f"samples/{data_key}.safetensors")) as draft:
            draft.write_bytes(safetensors.numpy.save(dict(samples)))

    def previews(self, data_key: str) -> Previews:
        """Empty where the folder has none; the next run writes them."""
        return (read_checked(self._previews_path(data_key)) or {}).get("sets", {})

    def save_previews(self, data_key: str, previews: Previews) -> None:
        write_checked(self._previews_path(data_key), {"sets": previews})

    def previews_checksum(self, data_key: str) -> str:
        return sha256(path) if (path := self._previews_path(data_key)).is_file() else ""

    def _previews_path(self, data_key: str) -> Path:
        return self.path(f"samples/{data_key}-previews.json")

    def encoder_file(self, checksum: str) -> Path | None:
        """The file of `InputKind.tensors`, if it is here and intact."""
        path = self.path(f"encoders/{checksum[:16]}.safetensors")
        return path if path.is_file() and sha256(path) == checksum else None

    def save_encoder(self, checksum: str, source: Path) -> None:
        with atomic_file(self.path(f"encoders/{checksum[:16]}.safetensors")) as draft:
            shutil.copyfile(source, draft)

    def listing(self, folder: str, data: DataInfo) -> Path:
        """A table with a line for each of the user's own samples."""
        return self.path(f"{folder}/{file_name(data.pair)}-{data.key[:6]}.csv")

    def ids(self, data: DataInfo, role: str) -> np.ndarray | None:
        """The file or the line that each sample of a set came from, where that is known."""
        path = self.listing("files", data)
        return _listed_files(path, sha256(path)).get(role) if path.is_file() else None

    def exists(self, address: Address) -> bool:
        """Whether anything lies there, even if it is damaged."""
        return self.path(address).exists()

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

    def discard(self, address: Address) -> None:
        """One rename, so that an interruption leaves no half of a result."""
        gone = self.path(address).rename(self.scratch / address.replace("/", "-"))
        (shutil.rmtree if gone.is_dir() and not gone.is_symlink() else Path.unlink)(gone)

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


@lru_cache(maxsize=4)
def _listed_files(path: Path, _checksum: str) -> dict[str, np.ndarray]:
    by_set = grouped((line.get("set", ""), line.get("file", "")) for line in read_written(path))
    return {role: np.array(files, object) for role, files in by_set.items()}
