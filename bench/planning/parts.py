"""Divides the features of a large set among the workers, so that none idles behind the training set."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from bench.planning.job import Job
from bench.store.folder import Store
from bench.tasks.features import StoreFeatures, part_address

# Each part takes some seconds with the smallest deep network, and so far longer than a process takes to start.
_FEWEST_PIXELS, _FEWEST_PIXELS_ON_A_GPU = 1 << 23, 1 << 29


def in_parts(jobs: Sequence[Job], slots: Sequence[str], store: Store) -> list[Job]:
    """The same jobs, where such a one only joins the parts that stand before it. Those that are stored are left out."""
    divided = (each for job in jobs for each in _divided(job, slots, store))
    return [job for job in divided if not job.part_of or not all(map(store.is_intact, job.outputs))]


def _divided(job: Job, slots: Sequence[str], store: Store) -> list[Job]:
    task = job.task
    if not isinstance(task, StoreFeatures) or not all(each.is_deep for each in job.work):
        return [job]
    total, size = task.samples.count, _earlier_size(job, store) or _size(task, slots)
    if size >= total:
        return [job]
    spans = tuple((start, start + size) for start in range(0, total, size))
    parts = [
        Job(
            f"{job.title}, part {number} of {len(spans)}",
            part := task.part(span),
            list(dict.fromkeys(part.addresses.values())),
            job.needs,
            [replace(each, images=each.images * min(size, total - span[0]) // total) for each in job.work],
            part_of=job.key,
        )
        for number, span in enumerate(spans, start=1)
    ]
    return [*parts, replace(job, task=replace(task, parts=spans), needs=[*job.needs, *parts], work=())]


def _size(task: StoreFeatures, slots: Sequence[str]) -> int:
    total, on_cpu = task.samples.count, slots[0] == "cpu"
    pixels = total * math.prod(task.network.shape[1:])
    count = max(1, min(len(slots), pixels // (_FEWEST_PIXELS if on_cpu else _FEWEST_PIXELS_ON_A_GPU)))
    # Whole batches, so that each sample has the same neighbours, and the same bits, with any number of workers.
    batch = task.batch_size(on_cpu=on_cpu)
    return batch * math.ceil(total / count / batch)


def _earlier_size(job: Job, store: Store) -> int:
    """A run that resumes with other workers keeps the parts that it has."""
    for path in store.root.glob(part_address(job.outputs[0], "*", "*")):
        if span := re.search(r"-(\d+)-(\d+)$", path.name):
            return int(span[2]) - int(span[1])
    return 0
