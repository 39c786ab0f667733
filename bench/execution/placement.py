"""Which job runs where. All but `find_slots` is pure, and is tested without a GPU."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.training.devices import devices_named

T = TypeVar("T")

# A small network leaves a card idle between its kernels, so several share one.
JOBS_PER_GPU = 4


def find_slots(devices: str, workers: int | None) -> list[str]:
    import joblib

    # joblib's count respects a container's CPU quota, which os.cpu_count does not.
    return slots(devices_named(devices), joblib.cpu_count(), workers)


def slots(devices: Sequence[str], cores: int, workers: int | None) -> list[str]:
    """The device of each job that may run at once. Every job keeps a core busy, also on a GPU."""
    if workers is None:
        workers = cores if devices[0] == "cpu" else max(len(devices), min(cores, JOBS_PER_GPU * len(devices)))
    return [devices[index % len(devices)] for index in range(workers)]


def cluster_slots(nodes: Sequence[tuple[int, int]], devices: str, workers: int | None) -> list[str]:
    """`nodes` has each one's cores and GPUs. Ray chooses the node and the card, so a slot names only the kind."""
    asked = devices.strip().lower()
    if asked not in ("auto", "cpu", "cuda", "gpu"):
        raise BenchError(f"with --ray, --devices is auto, cpu or cuda, not {devices!r}: Ray chooses the cards.")
    on_gpus = sum(min(cores, JOBS_PER_GPU * gpus) for cores, gpus in nodes)
    wants_gpus = asked in ("cuda", "gpu") or (asked == "auto" and on_gpus > 0)
    room = on_gpus if wants_gpus else sum(cores for cores, _ in nodes)
    if not room:
        lack, fix = ("GPU", "Use --devices cpu") if wants_gpus else ("CPU", "Start a node that has some")
        raise BenchError(f"the Ray cluster has no node with a {lack}. {fix}.")
    if workers and workers > room:
        raise BenchError(
            f"the Ray cluster has room for {counted(room, 'job')} at once, not {workers}. Lower --workers."
        )
    return ["cuda:0" if wants_gpus else "cpu"] * (workers or room)


def place(ready: Iterable[T], busy: Sequence[str], all_slots: Sequence[str]) -> list[tuple[T, str]]:
    """The first of `ready`, each with the least loaded device that has room. `busy` has the running jobs' devices."""
    room, load = Counter(all_slots), Counter(busy)
    placed = []
    for _, job in zip(range(len(all_slots) - len(busy)), ready, strict=False):
        device = min((device for device in room if load[device] < room[device]), key=load.__getitem__)
        load[device] += 1
        placed.append((job, device))
    return placed


def describe(all_slots: Sequence[str]) -> str:
    return f"{counted(len(all_slots), 'worker')} on {', '.join(dict.fromkeys(all_slots))}"
