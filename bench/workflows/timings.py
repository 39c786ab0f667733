"""Times inference, one job at a time."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from bench.common.console import say
from bench.common.errors import BenchError
from bench.common.files import as_typed
from bench.common.hashing import digest
from bench.execution.machines import Machines, usable_slots
from bench.execution.runner import Runner
from bench.execution.scheduler import missing
from bench.planning.job import Job
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.results.measures import metrics_in
from bench.results.results import Results
from bench.results.runs import timing_address, timing_count
from bench.store.folder import Failure, Store
from bench.store.manifest import RunSpec
from bench.tasks.loader import check_unchanged
from bench.tasks.timings import Time, TimeNetwork


def time_once(runner: Runner, variants: Collection[str]) -> list[Failure]:
    """Times those of the rows that have no timing yet."""
    return _time(runner, [run for run in _one_run_a_row(runner.store) if run.variant in variants], anew=False)


def time_again(out: Path, devices: str, registry: Registry, console: Console) -> list[Failure]:
    """Times every finished row anew, and rebuilds the report. It needs the plugins, but no data."""
    store, machine = Store(out), Machines(usable_slots(devices, 1, partial(say, console)))
    if not (runs := _one_run_a_row(store)):
        raise BenchError(f"{out} has no finished run to time. See `bench status {as_typed(out)}`.")
    for run in runs:
        check_unchanged(run.model, registry, out)
    with store.held():
        failures = _time(Runner(store, machine, registry, console), runs, anew=True)
        write_report(Results(out, metrics=metrics_in(registry)), registry, console, show=["inference-time"])
    return failures


def _one_run_a_row(store: Store) -> list[RunSpec]:
    """A row is timed on its first finished seed, since the weights do not change the time."""
    rows = [row for comparison in Results(store.root).comparisons for row in comparison.rows]
    return [each.stored[0].spec for row in rows for each in (row, *row.sweep) if each.stored]


def _time(runner: Runner, runs: Sequence[RunSpec], *, anew: bool) -> list[Failure]:
    def address(key: str) -> str:
        return timing_address(key, max(0, timing_count(runner.store, key) - (0 if anew else 1)))

    jobs = []
    for run in runs:
        shared, needs = None, []
        if (model := run.model).encoder or (model.is_deep and model.only_network):
            network = [model.encoder.weights] if model.encoder else [model.backbone, model.definition, model.shape]
            shared = address(digest(*network))
            needs = [Job(f"time {model.backbone}", TimeNetwork(shared, model), [shared])]
        task = Time(address(run.model.key), run.model, shared)
        title = f"time {run.row} on {run.pair}" + (f", {run.label}" if run.sweep_of else "")
        jobs += [*needs, Job(title, task, [task.address], needs)]
    return runner.run(missing(list({job.key: job for job in jobs}.values()), runner.store), noun="timings", alone=True)
