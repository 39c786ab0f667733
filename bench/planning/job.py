"""A job: a task for one process, with what it needs, what it makes, and how much work it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.common.hashing import digest
from bench.store.folder import Address
from bench.tasks.context import Task
from bench.tasks.work import Work


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    task: Task
    outputs: Sequence[Address]
    needs: Sequence["Job"] = ()
    work: Sequence[Work] = ()
    epochs: int = 0
    other_seconds: float = 0.0
    """A guess at the time of what is not in `work`."""
    auxiliary: bool = False
    """It only makes other jobs faster, so it runs only if one of those does."""
    covers: Sequence["Job"] = ()
    """Other jobs whose results it makes. They wait for it, and run only if it fails."""

    @cached_property
    def key(self) -> str:
        return digest(sorted(self.outputs))
