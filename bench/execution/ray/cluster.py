"""Joins an existing Ray cluster, and checks at once that it can do what is asked."""

import logging
import os
import re
import signal
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bench.common.errors import BenchError, first_line
from bench.common.words import counted
from bench.config.grid import Grid
from bench.execution.events import Executor
from bench.execution.machines import Machines
from bench.execution.ray import cluster_slots, node
from bench.execution.ray.executor import RayExecutor
from bench.plugins.loading import PluginFiles
from bench.store.folder import Store

_CONNECT_SECONDS, _ANSWER_SECONDS, _CLEAN_UP_SECONDS = 5, 180, 10


class Cluster(Machines):
    def __init__(self, grid: Grid) -> None:
        self._joined_here = not ray.is_initialized()
        if self._joined_here:
            _join(str(grid.ray))
        try:
            self._nodes = _nodes()
            sizes = [(int(each["Resources"]["CPU"]), int(each["Resources"].get("GPU", 0))) for each in self._nodes]
            super().__init__(cluster_slots(sizes, grid.devices, grid.workers), grid.job_timeout)
            self._check_code()
        except BenchError:
            self._leave()
            raise

    def describe(self) -> str:
        return f"{counted(len(self.slots), 'worker')} on {counted(len(self._nodes), 'Ray node')} ({self.slots[0]})"

    def executor(self, store: Store, files: PluginFiles) -> Executor:
        return RayExecutor(store, files, self.job_timeout)

    def close(self) -> None:
        with suppress(RayError):
            cleaning = [_on(each, node.clean_up) for each in _nodes()]
            ray.wait(cleaning, num_returns=len(cleaning), timeout=_CLEAN_UP_SECONDS)
        self._leave()

    def _leave(self) -> None:
        if self._joined_here:
            ray.shutdown()

    def _check_code(self) -> None:
        answers = [_on(each, node.engine_digest) for each in self._nodes]
        for each, answer in zip(self._nodes, answers, strict=True):
            try:
                same = ray.get(answer, timeout=_ANSWER_SECONDS) == node.engine_digest()
                fault = "" if same else "has another version of bench"
            except RayTaskError:
                fault = "cannot import bench"
            except RayError:
                fault = "does not answer"
            if fault:
                name = each["NodeManagerHostname"]
                raise BenchError(f"the Ray node {name} {fault}. Install this very version on every node.")


def _join(address: str) -> None:
    place = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
    if address != "auto" and not (place and int(place[2]) < 1 << 16):
        raise BenchError(
            f"--ray takes auto, or HOST:PORT as `ray start --head` prints it; not {address!r}. Run the command on one "
            "of the cluster's machines."
        )
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if place:
            # Ray would try a closed port for many minutes.
            socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        cause = first_line(error)
        raise BenchError(
            f"no Ray cluster could be joined at {address} ({cause}). Check it with `ray status`."
        ) from None
    # Ray's own handler would exit without the orderly stop.
    with suppress(ValueError):
        signal.signal(signal.SIGTERM, on_sigterm)


def _nodes() -> list[Mapping[str, Any]]:
    return [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU", 0) >= 1]


def _on(which: Mapping[str, Any], function: Callable[[], object]) -> Any:
    pinned = NodeAffinitySchedulingStrategy(which["NodeID"], soft=False)
    return ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=pinned)(function).remote()
