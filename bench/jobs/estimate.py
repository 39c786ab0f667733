"""Estimates the wall time of a list of jobs, from a few measured steps of each kind of work in it."""

import heapq
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from bench.core.method import Method
from bench.core.recipe import Recipe
from bench.jobs.executor import LocalExecutor
from bench.jobs.job import Context, GanWork, Job, NetWork, Work
from bench.jobs.progress import Progress
from bench.jobs.queue import JobQueue
from bench.jobs.scheduler import run_jobs
from bench.nets.gan import GanTrainer
from bench.store.folder import Store
from bench.training import ood
from bench.training.images import PREDICTION_BATCH, DeviceImages, TrainingData
from bench.training.models import build_net
from bench.training.predict import predict_set
from bench.training.trainer import Trainer

Rates = Mapping[tuple[str, str], float]
"""Seconds for each image, by subject and activity."""

# Starting a process, and writing and checking its result.
_SECONDS_PER_JOB = 0.15
_STEPS = 3


def expected_seconds(jobs: Sequence[Job], rates: Rates) -> dict[str, float]:
    """Each job's time. Work without a measured rate gets a rough one, which is enough to weigh a progress bar."""

    def seconds(work: Work) -> float:
        return work.images * (rates.get((work.subject, work.activity)) or _rough_rate(work))

    return {job.key: _SECONDS_PER_JOB + sum(map(seconds, job.work)) for job in jobs}


def wall_seconds(jobs: Sequence[Job], seconds: Mapping[str, float], workers: int) -> float:
    """Plays the schedule through, since a GAN that others wait for can leave workers idle."""
    queue, now = JobQueue(jobs), 0.0
    running: list[tuple[float, str, Job]] = []
    while True:
        for _, job in zip(range(workers - len(running)), queue.ready(), strict=False):
            heapq.heappush(running, (now + seconds[job.key], job.key, job))
        if not running:
            return now
        now, _, job = heapq.heappop(running)
        queue.succeed(job)


def measure_rates(jobs: Sequence[Job], slots: Sequence[str], files: Mapping[str, Path]) -> Rates:
    """Probes run in real workers, side by side as the jobs will. One that fails leaves its rough rate."""
    subjects = {work.subject: work for job in jobs for work in job.work}
    probes = [Job("probe", _Probe(f"probes/{key}", work), [f"probes/{key}"]) for key, work in subjects.items()]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        store = Store(Path(folder))
        run_jobs(probes, store, slots, LocalExecutor(store, files), Progress(None, expected_seconds(probes, {})))
        measured = {key: store.record(f"probes/{key}")["rates"] for key in subjects if store.has(f"probes/{key}")}
    return {(key, activity): rate for key, rates in measured.items() for activity, rate in rates.items()}


def _rough_rate(work: Work) -> float:
    if isinstance(work, GanWork):
        return (20 + work.width**2) * (6e-6 if work.activity == "step" else 6e-7)
    if work.activity == "step":
        return 1e-4 if work.model.params.get("ood", "none") == "none" else 2e-4
    return 3e-5 * (1 + work.model.params.get("passes", 0) / 5 * (work.activity == "predict"))


@dataclass(frozen=True)
class _Probe:
    """Times untrained networks on noise, so it needs neither the data nor any earlier job."""

    address: str
    work: Work

    def run(self, context: Context) -> None:
        calls = _gan_calls(self.work, context) if isinstance(self.work, GanWork) else _net_calls(self.work, context)
        with context.writing(self.address) as draft:
            draft.record["rates"] = {activity: _median_seconds(call) / images for activity, call, images in calls}


Call = tuple[str, Callable[[], object], int]
"""An activity, a call that does it and waits for the device, and the images in that call."""


def _net_calls(work: NetWork, context: Context) -> Iterator[Call]:
    model, method = work.model, context.loader().method(work.model)
    assert isinstance(method, Method)
    train = _noise(_STEPS * work.batch_size, model.shape, model.classes, context.device)
    val = _noise(PREDICTION_BATCH, model.shape, model.classes, context.device)
    net, outliers = build_net(model, method).to(context.device), None if method.ood == "none" else ood.stored(train)
    recipe, data = Recipe(batch_size=work.batch_size), TrainingData(train, val, None)
    trainer = Trainer(method, net, recipe, data, outliers, lambda *_: 0)
    yield "step", partial(trainer.train_epoch, 1), len(train)
    yield "validate", partial(trainer.validate, 1), len(val)
    yield "predict", partial(predict_set, partial(method.predict, net), val, model.classes), len(val)


def _gan_calls(work: GanWork, context: Context) -> Iterator[Call]:
    images = _noise(work.batch_size, work.shape, work.classes, context.device)
    trainer, x = GanTrainer(work.shape[0], work.classes, work.width, context.device), images.take(images.shuffled(0))
    yield "step", lambda: trainer.step(x, images.labels)[1].item(), len(images)
    source = ood.generated(trainer.generator, images.labels, 1.0)
    yield "generate", lambda: next(source([PREDICTION_BATCH], 0)).sum().item(), PREDICTION_BATCH


def _noise(count: int, shape: tuple[int, int, int], classes: int, device: torch.device) -> DeviceImages:
    pixels = torch.randint(256, (count, *shape[1:], shape[0]), dtype=torch.uint8, device=device)
    return DeviceImages(pixels, torch.randint(classes, (count,), device=device))


def _median_seconds(call: Callable[[], object]) -> float:
    """Of up to three calls after one to warm up, and of fewer where they are slow."""
    call()
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
