"""Divides the features of a large set among the workers, so that none idles behind the training set."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.planning.job import Job
from bench.store.folder import Store
from bench.tasks.features import StoreFeatures
from bench.training.batches import LARGEST_BATCH, PREDICTION_BATCH

# Each part takes some seconds with the smallest deep network, and so far longer than a process takes to start.
_FEWEST_PIXELS, _FEWEST_PIXELS_ON_A_GPU = 1 << 23, 1 << 29


def in_parts(jobs: Sequence[Job], slots: Sequence[str], store: Store) -> list[Job]:
    """The same jobs, where such a one only joins the parts that stand before it. Those that are stored are left out."""
    least = (_FEWEST_PIXELS, PREDICTION_BATCH) if slots[0] == "cpu" else (_FEWEST_PIXELS_ON_A_GPU, LARGEST_BATCH)
    divided = (each for job in jobs for each in _divided(job, len(slots), *least))
    return [job for job in divided if not job.part_of or not all(map(store.is_intact, job.outputs))]


def _divided(job: Job, workers: int, fewest_pixels: int, batch: int) -> Iterator[Job]:
    task = job.task
    if not isinstance(task, StoreFeatures) or not all(each.is_deep for each in job.work):
        yield job
        return
    total = task.samples.count
    count = max(1, min(workers, total * math.prod(task.network.shape[1:]) // fewest_pixels))
    # Whole batches, so that each sample has the same neighbours, and the same bits, with any number of workers.
    size = batch * math.ceil(total / count / batch)
    if size >= total:
        yield job
        return
    spans = tuple((start, min(start + size, total)) for start in range(0, total, size))
    parts = [
        Job(
            f"{job.title}, part {number} of {len(spans)}",
            part := task.part(span),
            list(dict.fromkeys(part.addresses.values())),
            job.needs,
            [replace(each, images=each.images * (span[1] - span[0]) // total) for each in job.work],
            part_of=job.key,
        )
        for number, span in enumerate(spans, start=1)
    ]
    yield from parts
    yield replace(job, task=replace(task, parts=spans), needs=[*job.needs, *parts], work=())
