"""The rows that have been computed for a model in memory. Adding some gives a new `Evaluation`."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from bench.common.errors import BenchError, first_line
from bench.common.words import counted, listed
from bench.core.derived import Derived
from bench.core.roles import USUAL_SELECTIONS, Role
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.data.previews import Preview
from bench.execution.worker import device_name
from bench.live.models import PROBED
from bench.live.sets import LiveSet
from bench.planning.job import Job
from bench.planning.plan import plan
from bench.planning.trees import RowTree
from bench.plugins.registry import Registry
from bench.results.runs import Run
from bench.store.arrays import PICTURES_FILE, load_predictions, pictures_of
from bench.store.folder import Address
from bench.store.manifest import RunSpec
from bench.store.memory import MemoryStore
from bench.store.provenance import versions
from bench.tasks.context import Context
from bench.tasks.features import StoreFeatures
from bench.tasks.models import Evaluate, use_features
from bench.training.devices import exact
from bench.training.predict import predict_set
from bench.training.seeding import seeded
from bench.workflows.evaluation.bars import Bar
from bench.workflows.evaluation.given import Given
from bench.workflows.evaluation.rows import Request, training_sets

_DEPENDS = "A sample's score depends on the rest of its batch, so its figures would not hold in use."


@dataclass(frozen=True)
class _Planned:
    tree: RowTree
    runs: Sequence[RunSpec]
    jobs: Sequence[Job]

    @property
    def is_tried_alone(self) -> bool:
        """Whether it is the user's class, and a few samples cost no further pass."""
        return bool(self.tree.row.found.given) and self.tree.reads_features

    @property
    def addresses(self) -> list[Address]:
        return [address for job in self.jobs for address in job.outputs]


@dataclass(frozen=True)
class Evaluation:
    given: Given
    registry: Registry
    store: MemoryStore
    seeds: int
    quiet: bool
    rows: Sequence[_Planned] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> list[RunSpec]:
        return [run for row in self.rows for run in row.runs]

    @property
    def info(self) -> DataInfo:
        return replace(self.given.data().info, left_out=self.left_out)

    def with_rows(self, request: Request) -> "Evaluation":
        given, registry = self.given, self.registry.with_classes(request.objects.classes)
        with isolated(given.model.device):
            trees, _ = request.trees(registry, given, given.outline())
            given.read(training_sets(trees), quiet=self.quiet)
            # What the sets have shown may rule out more rows.
            trees, left_out = request.trees(registry, given, given.data())
            registry = registry.with_plugins([given.plugin])
            made = replace(self, registry=registry)._computed(trees, left_out, may_fail=not request.names)
        for absence in replace(made.info, left_out=left_out | made._failed(trees)).absences():
            self.say(absence)
        return made

    def for_bound(self, names: Sequence[str], *, with_ood: bool) -> "Evaluation":
        """The rows of these names, or else all, fitted again without the samples that are to back an error bound."""
        trees = [each.tree for each in self.rows if not names or each.tree.row.name in names]
        with isolated(self.given.model.device):
            given = self.given.for_bound(with_ood=with_ood, quiet=self.quiet)
            return replace(self, given=given, store=MemoryStore.new(given.spill), rows=())._computed(trees, {})

    def draw_pictures(self, runs: Sequence[Run]) -> None:
        """Reads the few test images that a report shows of these runs."""
        sets = self.given.data().sets
        for run in runs if self.given.kind.has_pixels else ():
            for selection, addresses in run.spec.evaluations.items():
                for role, address in addresses.items():
                    # A set that can be read only once has no pictures.
                    with suppress(BenchError):
                        pictures = pictures_of(run.predictions(selection, role), sets[role], role)
                        self.store.results[address].save_arrays(PICTURES_FILE, pictures)

    def previews(self, role: Role, places: np.ndarray) -> list[Preview]:
        samples = self.given.data().sets[role]
        # A set that can be read only once has none.
        with suppress(BenchError), isolated(self.given.model.device):
            return list(samples.previews(places, self.given.kind)) if isinstance(samples, LiveSet) else []
        return []

    def say(self, text: str) -> None:
        if not self.quiet:
            Bar.write(text, sys.stderr)

    def _failed(self, trees: Sequence[RowTree]) -> dict[str, str]:
        return {name: self.left_out[name] for name in (tree.row.name for tree in trees) if name in self.left_out}

    def _computed(
        self, trees: Sequence[RowTree], left_out: Mapping[str, str], *, may_fail: bool = False
    ) -> "Evaluation":
        data = self.given.data()
        plans = ((tree, plan([(data, [tree])], self.seeds, 0, USUAL_SELECTIONS)) for tree in trees)
        asked = {each.runs[0].variant: _Planned(tree, each.runs, each.jobs) for tree, each in plans}
        rows = [row for row in self._current(asked.values()) if row.runs[0].variant not in asked]
        store = self.store.only({address for row in rows for address in row.addresses})
        self._keep_samples(store, data)
        context, absent = self._context(store), {**self.left_out, **left_out}
        with Bar(asked.values(), "rows", unit=" rows", disable=self.quiet) as bar:
            for row in bar:
                bar.set_postfix_str(name := row.tree.row.name)
                try:
                    for job in (job for job in row.jobs if not all(map(store.has, job.outputs))):
                        _run(job, store, context)
                        if isinstance(job.task, Evaluate) and row.is_tried_alone:
                            _note_dependence_on_batch(job.task, context)
                except Exception as error:
                    # Nobody asked for this row by name, and the passes over the sets must not be lost for it.
                    if not may_fail or name == Derived.of:
                        raise
                    absent[name] = f"It failed: {first_line(error).rstrip('.')}. Name it in `methods` to see where."
                else:
                    rows.append(row)
                    absent.pop(name, None)
            bar.set_postfix_str("")
        return replace(self, store=store, rows=rows, left_out=absent)

    def _current(self, new: Iterable[_Planned]) -> list[_Planned]:
        """The rows that rest on no class which has since been defined again."""
        methods = self.registry.methods

        def is_stale(tree: RowTree) -> bool:
            return tree.row.found.plugin is not methods[tree.row.found.plugin.name].plugin

        stale = [row for row in self.rows if any(map(is_stale, row.tree.lineage()))]
        asked = {(row.tree.row.name, str(row.tree.row.params)) for row in new}
        if lost := [row.tree.row.name for row in stale if (row.tree.row.name, str(row.tree.row.params)) not in asked]:
            count, names = counted(len(lost), "row"), listed(dict.fromkeys(lost))
            self.say(f"Removed {count} of {names} that used an earlier definition. Add any that you still want.")
        return [row for row in self.rows if not any(row is each for each in stale)]

    def _keep_samples(self, store: MemoryStore, data: PairData) -> None:
        store.sample_ids.update({role: each.ids for role, each in self.given.readings.items()})
        if isinstance(val := data.sets[Role.VAL], LiveSet):
            store.save_samples(data.info.key, val.for_export(self.given.kind))

    def _context(self, store: MemoryStore) -> Context:
        # Apple's MPS has no float64, so only the body runs there.
        own = self.given.model.device
        device = torch.device("cpu") if own.type == "mps" else own
        provenance = {**versions(), "device": device_name(str(own)), "threads": torch.get_num_threads()}
        return Context(
            store, device, self.registry.files, provenance, lambda _: None, lambda t: self.say(f"warning: {t}")
        )


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Whatever mode the caller is in, and with no effect on their random numbers."""
    with torch.inference_mode(False), seeded(0), exact(device):
        yield


def _run(job: Job, store: MemoryStore, context: Context) -> None:
    task: Any = job.task
    if isinstance(task, StoreFeatures) and isinstance(task.samples, LiveSet) and not task.moments:
        # The pass that showed the set's labels has computed them.
        with store.writing(job.outputs[0]) as draft:
            draft.share_set(task.samples.reading.features, task.samples.reading.labels)
        return
    try:
        task.run(context)
    except BenchError as error:
        error.args = (f"{job.title}: {error}",)
        raise
    except Exception as error:
        error.add_note(f"It was raised in the job: {job.title}.")
        raise


def _note_dependence_on_batch(task: Evaluate, context: Context) -> None:
    """No batch mixes ID and OOD samples, so a score that looks at its batch can seem far better than it is."""
    selection, addresses = next(iter(task.addresses.items()))
    model, features = context.loader().model(task.model, selection), task.features.get(selection, {}).get(Role.TEST)
    if model.stochastic:
        return
    use_features(model.nets, task.model, task.features)
    together = load_predictions(context.store, addresses[Role.TEST]).score
    few = context.batches(task.inputs[Role.TEST], features).subset(np.arange(min(PROBED, len(together))))
    alone = predict_set(model.predict, few, task.model.classes).score
    if np.abs(alone - together[: len(alone)]).max() > 0.01 * together.std() + 1e-4 * np.abs(together).max():
        context.store.record(addresses[Role.TEST])["notes"].append(_DEPENDS)
        warnings.warn(f"{task.model.method}: {_DEPENDS}", stacklevel=5)
