"""The files that a job needs on its node, and the job as it must look there."""

import copy
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import ray

from bench.common.checksums import sha256
from bench.data.sets import SampleSet
from bench.planning.job import Job
from bench.plugins.code import with_local_imports
from bench.plugins.loading import PluginFiles, PluginName, classes_in, data_files_of
from bench.plugins.objects import GivenPlugin
from bench.store.folder import Store
from bench.training.spec import AugmentationSpec, EncoderSpec, ModelSpec, network_plugin

CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class JobFile:
    """A file in Ray's object store. A node fetches the chunks only if it lacks a file with this checksum."""

    sha: str
    chunks: Sequence[Any]


@dataclass(frozen=True)
class JobFiles:
    job: Job
    by_path: Mapping[str, JobFile]
    """By their path in the job's folder on the node."""
    plugins: Mapping[PluginName, str | GivenPlugin]
    """The path there of each plugin's file. Shipped ones are sent too, since a user may have edited them."""
    timeout: float | None


class JobUploader:
    def __init__(self, store: Store, files: PluginFiles, timeout: float | None) -> None:
        self._store, self._files, self._timeout = store, files, timeout
        self._uploaded: dict[str, JobFile] = {}

    def upload(self, job: Job) -> JobFiles:
        parts, store = list(_parts(job.task)), self._store
        models = [part for part in parts if isinstance(part, ModelSpec)]
        addresses = [*job.outputs, *(address for need in job.needs for address in need.outputs)]
        addresses += [model.fit for model in models] + [p.weights for p in parts if isinstance(p, EncoderSpec)]
        results = [file for address in addresses if store.has(address) for file in store.path(address).iterdir()]
        files = {file.relative_to(store.root).as_posix(): file for file in results}
        for samples in _sets_in(job):
            arrays = (file for file in samples.folder.glob("*.npy") if file.stem != "hashes")
            files |= {f"{_set_place(samples)}/{file.name}": file for file in arrays}
        plugins: dict[PluginName, str | GivenPlugin] = {}
        needed = [key for model in models for key in model.plugins()]
        needed += [name for each in parts if isinstance(each, EncoderSpec) for name in network_plugin(each)]
        needed += [("augmentations", each.name) for each in parts if isinstance(each, AugmentationSpec)]
        for number, key in enumerate(key for key in dict.fromkeys(needed) if key in self._files):
            if isinstance(source := self._files[key], GivenPlugin):
                plugins[key] = source
                continue
            sources = {f"plugins/{number}/{place}": file for place, file in _sources(source).items()}
            plugins[key] = next(iter(sources))
            files |= sources
        by_path = {place: self._upload(file) for place, file in files.items()}
        # A checkpoint is outdated within a minute, so it is not kept for later jobs.
        checkpoints = (store.checkpoint_address(address) for address in job.outputs)
        by_path |= {place: _put(store.path(place)) for place in checkpoints if store.path(place).is_file()}
        return JobFiles(dataclasses.replace(job, needs=(), work=(), covers=()), by_path, plugins, self._timeout)

    def _upload(self, file: Path) -> JobFile:
        if (sha := sha256(file)) not in self._uploaded:
            self._uploaded[sha] = _put(file)
        return self._uploaded[sha]


def moved(job: Job, home: Path) -> Job:
    """The job with its sets of samples under `home`."""
    sets = {id(each): dataclasses.replace(each, folder=home / _set_place(each)) for each in _sets_in(job)}
    # deepcopy takes what is in its memo as the copy.
    return copy.deepcopy(job, memo=sets)


def chunks_of(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


def _put(file: Path) -> JobFile:
    return JobFile(sha256(file), [ray.put(chunk) for chunk in chunks_of(file)])


def _sets_in(job: Job) -> list[SampleSet]:
    return [part for part in _parts(job.task) if isinstance(part, SampleSet)]


def _set_place(samples: SampleSet) -> str:
    return f"sets/{samples.fingerprint}"


@cache
def _sources(plugin: Path) -> dict[str, Path]:
    """The plugin's file first, then its local imports, laid out as they are here."""
    files = [*with_local_imports([plugin]), *(file for each in classes_in(plugin) for file in data_files_of(each))]
    root = os.path.commonpath([file.parent.parent for file in files])
    return {file.relative_to(root).as_posix(): file for file in files}


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if dataclasses.is_dataclass(value):
        value = vars(value)
    for each in value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else ():
        yield from _parts(each)
