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
from bench.core.spec import ModelSpec
from bench.jobs.job import Context, EncodeWork, GanWork, Job, NetWork, Work
from bench.jobs.machines import Machines
from bench.jobs.progress import Progress
from bench.jobs.queue import JobQueue
from bench.jobs.scheduler import Scheduler
from bench.nets.gan import GanTrainer
from bench.nets.pretrained import PretrainedBody
from bench.store.folder import Store
from bench.training import ood
from bench.training.images import PREDICTION_BATCH, DeviceImages, TrainingData, encode
from bench.training.models import build_net
from bench.training.predict import predict_set
from bench.training.trainer import Trainer

Rates = Mapping[tuple[str, str], float]
"""Seconds for each image, by subject and activity."""

# Starting a process, and writing and checking its result.
_SECONDS_PER_JOB = 0.15
_STEPS = 3
# Images a step for the probe of a deep network, where a whole batch would take a CPU many seconds.
_FEW = 8


def expected_seconds(jobs: Sequence[Job], rates: Rates) -> dict[str, float]:
    """Each job's time. Work without a measured rate gets a rough one, which is enough to weigh a progress bar."""

    def seconds(work: Work) -> float:
        return work.images * (rates.get((work.subject, work.activity)) or _rough_rate(work))

    return {job.key: _SECONDS_PER_JOB + job.other_seconds + sum(map(seconds, job.work)) for job in jobs}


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


def measure_rates(jobs: Sequence[Job], machines: Machines, files: Mapping[str, Path]) -> Rates:
    """Probes run in real workers, side by side as the jobs will. One that fails leaves its rough rate."""
    subjects = {work.subject: work for job in jobs for work in job.work}
    probes = [Job("probe", _Probe(f"probes/{key}", work), [f"probes/{key}"]) for key, work in subjects.items()]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        store = Store(Path(folder))
        progress = Progress(None, expected_seconds(probes, {}))
        Scheduler(store, machines.slots, machines.executor(store, files), progress).run(probes)
        measured = {key: store.record(f"probes/{key}")["rates"] for key in subjects if store.has(f"probes/{key}")}
    return {(key, activity): rate for key, rates in measured.items() for activity, rate in rates.items()}


def _rough_rate(work: Work) -> float:
    if isinstance(work, GanWork):
        return (20 + work.width**2) * (6e-6 if work.activity == "step" else 6e-7)
    if isinstance(work, EncodeWork):
        return 1e-6 * work.encoder.shape[1] ** 2
    model = work.model
    forward = 2e-2 if _is_deep(model) else 3e-5
    if work.activity == "step":
        return 3.3 * forward * (1 if model.params.get("ood", "none") == "none" else 2)
    return forward + 6e-6 * model.params.get("passes", 0) * (work.activity == "predict")


def _is_deep(model: ModelSpec) -> bool:
    return model.backbone not in ("lenet", "mlp") and not model.encoder


@dataclass(frozen=True)
class _Probe:
    """Times untrained networks on noise, so it needs neither the data nor any earlier job."""

    address: str
    work: Work

    def run(self, context: Context) -> None:
        if isinstance(self.work, NetWork):
            calls = _net_calls(self.work, context)
        else:
            calls = _gan_calls(self.work, context) if isinstance(self.work, GanWork) else _encoding(self.work, context)
        with context.writing(self.address) as draft:
            draft.record["rates"] = {activity: _median_seconds(call) / images for activity, call, images in calls}


Call = tuple[str, Callable[[], object], int]
"""An activity, a call that does it and waits for the device, and the images in that call."""


def _net_calls(work: NetWork, context: Context) -> Iterator[Call]:
    model, method = work.model, context.loader().method(work.model)
    assert isinstance(method, Method)
    few = _is_deep(model) and context.device.type == "cpu"
    batch_size = min(work.batch_size, _FEW) if few else work.batch_size
    train = _noise(_STEPS * batch_size, model.shape, model.classes, context.device)
    val = _noise(_FEW if few else PREDICTION_BATCH, model.shape, model.classes, context.device)
    net, outliers = build_net(model, method).to(context.device), None if method.ood == "none" else ood.stored(train)
    recipe, data = Recipe(batch_size=batch_size), TrainingData(train, val, None)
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


def _encoding(work: EncodeWork, context: Context) -> Iterator[Call]:
    body = PretrainedBody(work.encoder.backbone, work.encoder.shape[1]).to(context.device).eval()
    images = _noise(_FEW, work.encoder.shape, 1, context.device)
    yield "encode", lambda: images.map(partial(encode, body)).sum().item(), len(images)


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
