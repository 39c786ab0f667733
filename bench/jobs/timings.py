"""Times inference, one job at a time."""

from collections.abc import Collection
from pathlib import Path

from rich.console import Console

from bench.core.errors import BenchError
from bench.core.registry import Registry
from bench.jobs import tasks
from bench.jobs.job import Job
from bench.jobs.placement import find_slots
from bench.jobs.runner import Runner
from bench.jobs.scheduler import missing
from bench.reporting.build import write_report
from bench.store.folder import Failure, Store
from bench.store.manifest import RunSpec
from bench.store.results import Results
from bench.store.runs import timing_address, timing_count


def time_once(
    store: Store, variants: Collection[str], device: str, registry: Registry, console: Console
) -> list[Failure]:
    """Times those of the rows that have no timing yet."""
    runs = [run for run in _one_run_a_row(store) if run.variant in variants]
    jobs = missing([_job(run, max(0, timing_count(store, run.model.key) - 1)) for run in runs], store)
    return _run_alone(jobs, store, device, registry, console)


def time_again(out: Path, devices: str, registry: Registry, console: Console) -> list[Failure]:
    """Times every finished row anew, and rebuilds the report. It needs the plugins, but no data."""
    store, device = Store(out), find_slots(devices, workers=1)[0]
    if not (runs := _one_run_a_row(store)):
        raise BenchError(f"{out} has no finished run to time. See `bench status {out}`.")
    for model in (model for run in runs for model in run.model.lineage()):
        found = registry.methods.get(model.method)
        if found is None or found.code != model.code:
            state = "has changed. Run the grid again" if found else "is not loaded. Give its file with --plugins"
            raise BenchError(f"the method {model.method!r}, which {out} was run with, {state}.")
    with store.held():
        jobs = [_job(run, timing_count(store, run.model.key)) for run in runs]
        failures = _run_alone(jobs, store, device, registry, console)
        write_report(Results(out), registry, console, show="inference-time")
    return failures


def _one_run_a_row(store: Store) -> list[RunSpec]:
    """The first finished seed stands for its row, since the weights do not change the time."""
    rows = [row for comparison in Results(store.root).comparisons for row in comparison.rows]
    return [each.stored[0].spec for row in rows for each in (row, *row.sweep) if each.stored]


def _job(run: RunSpec, number: int) -> Job:
    address = timing_address(run.model.key, number)
    title = f"time {run.row} on {run.pair}" + f", {run.label}" * bool(run.sweep_of)
    return Job(title, tasks.Time(address, run.model), [address])


def _run_alone(jobs: list[Job], store: Store, device: str, registry: Registry, console: Console) -> list[Failure]:
    return Runner(store, [device], registry, console).run(list({job.key: job for job in jobs}.values()), noun="timings")
