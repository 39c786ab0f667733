"""The state of an unfinished fit, saved between epochs so that the same command resumes from there."""

import hashlib
import json
import os
from collections.abc import Callable
from time import perf_counter

from safetensors.torch import load, save

from bench.common.files import atomic_file
from bench.store.folder import Address, Store
from bench.training.state import State, flattened, regrouped

# An epoch that ends this long after the last save is saved, so what is lost is under a minute, or one long epoch.
_SECONDS = 20.0
_DIGEST_BYTES = 32


class CheckpointFile:
    """One file: a SHA-256 of the rest, a line of JSON, and safetensors. It holds no pickle."""

    def __init__(
        self, store: Store, address: Address, warn: Callable[[str], None], clock: Callable[[], float] = perf_counter
    ) -> None:
        self._store, self._address, self._warn = store, store.checkpoint_address(address), warn
        self._every = float(os.environ.get("BENCH_CHECKPOINT_SECONDS", _SECONDS))
        self._clock, self._begun, self._saved = clock, clock(), perf_counter()
        self.earlier_seconds = 0.0
        """What the attempts before this one spent on the epochs that are kept."""

    def read(self) -> State | None:
        if not self._store.is_lasting or not (path := self._store.path(self._address)).is_file():
            return None
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
            self._warn(f"{self._address} is damaged; moved to {self._store.set_aside(self._address)}")
            return None
        line, _, tensors = content[_DIGEST_BYTES:].partition(b"\n")
        head = json.loads(line)
        groups = regrouped(load(tensors), "/")
        self.earlier_seconds = head["seconds"]
        return State({name: groups.get(name, {}) for name in head["groups"]}, head["notes"])

    def offer(self, state: Callable[[], State]) -> None:
        if (now := perf_counter()) - self._saved < self._every or not self._store.is_lasting:
            return
        made, seconds = state(), self.earlier_seconds + self._clock() - self._begun
        head = {"groups": list(made.groups), "notes": made.notes, "seconds": seconds}
        body = json.dumps(head).encode() + b"\n" + save(flattened(made.groups, "/"))
        with atomic_file(self._store.path(self._address), self._store.scratch) as draft:
            draft.write_bytes(hashlib.sha256(body).digest() + body)
        self._saved = now

    def discard(self) -> None:
        if self._store.is_lasting:
            self._store.path(self._address).unlink(missing_ok=True)
