"""Runs jobs on a Ray cluster that shares no file system with the command. This file alone works without Ray."""

import importlib.util
from collections.abc import Sequence

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.config.grid import Grid
from bench.execution.machines import JOBS_PER_GPU, Machines


def join_cluster(grid: Grid) -> Machines:
    if importlib.util.find_spec("ray") is None:
        raise BenchError("--ray needs Ray. Install the extra: pip install -e '.[ray]' in bench's folder.")
    from bench.execution.ray.cluster import Cluster

    return Cluster(grid)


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
