"""`--stack`: one job trains the fits that differ only in their seed or member, by `training/stacking.py`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import cast

from bench.common.errors import BenchError
from bench.planning.job import Job
from bench.tasks.context import Context
from bench.tasks.models import Train
from bench.tasks.work import Call, NetWork
from bench.training.stacking import Stack, fit_together
from bench.training.trainer import Trainer


def stacked(jobs: Sequence[Job], most: int) -> list[Job]:
    """The same jobs, with a stack before the first member of each."""
    alike: dict[str, list[Job]] = defaultdict(list)
    for job in jobs if most > 1 else ():
        if isinstance(task := job.task, Train) and not task.augmentation:
            alike[repr(replace(task, model=replace(task.model, fit=""), seed=0, member=0))].append(job)
    changed: dict[str, list[Job]] = {}
    for group in alike.values():
        count = math.ceil(len(group) / most)
        for members in (group[start::count] for start in range(count)):
            if len(members) > 1:
                stack = _stack(members)
                changed |= {each.key: [replace(each, needs=[*each.needs, stack], work=())] for each in members}
                changed[members[0].key].insert(0, stack)
    return [each for job in jobs for each in changed.get(job.key, [job])]


def _stack(members: Sequence[Job]) -> Job:
    first, size = members[0], len(members)
    work = [replace(each, images=size * each.images) for each in first.work]
    return Job(
        f"{first.title} and {size - 1} more together",
        TrainTogether(tuple(cast(Train, each.task) for each in members)),
        outputs=[address for each in members for address in each.outputs],
        needs=first.needs,
        work=[StackWork(**vars(each), size=size) if isinstance(each, NetWork) else each for each in work],
        epochs=first.epochs,
        covers=members,
    )


@dataclass(frozen=True)
class TrainTogether:
    """Each fit is stored as if it had been trained alone, with an equal share of the time."""

    fits: tuple[Train, ...]

    def run(self, context: Context) -> None:
        fits = [each for each in self.fits if not context.store.has(each.model.fit)]
        provenance = {**context.provenance, "stack": len(fits)} if len(fits) > 1 else context.provenance
        context = replace(context, provenance=provenance, clock=lambda: perf_counter() / len(fits))
        with ExitStack() as drafts:
            opened = [drafts.enter_context(context.resuming(each.model.fit)) for each in fits]
            inputs = fits[0].inputs(context)
            trainers = {fit.trainer(context, *inputs): each for fit, (_, each) in zip(fits, opened, strict=True)}
            results = fit_together(trainers, context.on_epoch)
            for fit, trainer, trained, (draft, _) in zip(fits, trainers, results, opened, strict=True):
                fit.save(trainer, trained, draft)


@dataclass(frozen=True)
class StackWork(NetWork):
    size: int = 1

    @property
    def kind(self) -> str:
        return f"{super().kind}-{self.size}"

    def steps(self, trainer: Trainer) -> Call:
        try:
            (stack := Stack([trainer] * self.size)).train_epoch(1)
        except (BenchError, RuntimeError):
            # What cannot be stacked is trained one by one.
            return super().steps(trainer)
        return "step", partial(stack.train_epoch, 1), self.size * len(trainer.data.train)
