"""From rows, pairs and seeds to the graph of jobs. Each result is named by what decides it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bench.common import limits
from bench.common.errors import BenchError
from bench.core.roles import USUAL_SELECTIONS, Role, Selection
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.data.sets import ImageSet
from bench.planning import keys
from bench.planning.given_heads import matching
from bench.planning.job import Job
from bench.planning.shared_inputs import SharedInputs
from bench.planning.trees import RowTree, Use, check_training_images, lacks_classes
from bench.store.folder import Address
from bench.store.manifest import RunSpec
from bench.tasks.features import Encode, Fetch, Import, StoreFeatures
from bench.tasks.given import Adopt, AdoptLogits
from bench.tasks.models import Derive, Evaluate, Features, FitSets, Train
from bench.tasks.outliers import DrawBank, DrawProcedural, FreshImages, StoredImages, TrainGan
from bench.tasks.work import NetWork, Work
from bench.training.recipe import Recipe
from bench.training.spec import EncoderSpec, ModelSpec

_SCORING_SECONDS = 1e-5
_FIT_ROLES = (Role.TRAIN, Role.VAL, Role.VAL_OOD)


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    """Seed by seed, and each job after those that it needs."""
    runs: Sequence[RunSpec]
    data: Sequence[DataInfo] = ()


def plan(
    pairs: Sequence[tuple[PairData, Sequence[RowTree]]],
    seeds: int,
    first_seed: int = 0,
    selections: Sequence[Selection] = USUAL_SELECTIONS,
) -> Plan:
    check_size((tree for _, trees in pairs for tree in trees), seeds)
    jobs: dict[str, Job] = {}
    runs = []
    planners = [(_PairPlanner(data, first_seed, selections), trees) for data, trees in pairs]
    for seed in range(first_seed, first_seed + seeds):
        for planner, every in planners:
            trees = [tree for tree in every if seed == first_seed or not _is_one_network(tree)]
            planned = [planner.run(tree, seed) for tree in trees]
            checks = [planner.checks(tree, seed) for tree in trees]
            planned = [(each.added_to(run), job) for (run, job), each in zip(planned, checks, strict=True)]
            wholes = zip(trees, [run.variant for run, _ in planned], strict=True)
            planned += [planner.run(cheap, seed, variant) for tree, variant in wholes for cheap in tree.sweep]
            runs += [run for run, _ in planned]
            ends = [*(job for _, job in planned), *(job for each in checks for job in each.jobs)]
            needed = [job for end in ends for job in _with_needs(end)]
            for job in sorted(needed, key=_urgency):
                jobs.setdefault(job.key, job)
    return Plan(list(jobs.values()), runs, [planner.info for planner, _ in planners])


def check_size(trees: Iterable[RowTree], repeats: int) -> None:
    """Before anything is planned. A fit that rows share is counted in each."""
    if (count := repeats * sum(each.fits + 1 for tree in trees for each in (tree, *tree.sweep))) > limits.JOBS:
        raise BenchError(
            f"the grid has up to {count:,} jobs; the limit is {limits.JOBS:,}. Use fewer seeds, trials, rows or pairs."
        )


def _selections(data: PairData, asked: Sequence[Selection]) -> tuple[Selection, ...]:
    """Those that the data allows. Timing, tuning and an export need `id-only`, so it is always there."""
    if Role.VAL not in data.sets:
        return (Selection.LAST,)
    wanted = dict.fromkeys([*asked, Selection.ID_ONLY])
    return tuple(each for each in wanted if Role.VAL_OOD in data.sets or not each.sees_ood)


def _in_fixed_order(selections: Iterable[Selection]) -> list[Selection]:
    """A job is named by its outputs, and stays the same job whichever selection leads."""
    return sorted(selections, key=lambda each: (each != Selection.PAPER, each))


def _is_one_network(tree: RowTree) -> bool:
    """A published network is the same under every seed, and copies of its results would feign a variance of zero."""
    return all(each.use is Use.AS_GIVEN and not each.row.weights for each in tree.lineage() if not each.parents)


def _urgency(job: Job) -> tuple[int, int]:
    """The GAN is the longest chain. Many jobs wait for features, which end soonest if the largest set starts first."""
    if _is_for_gan(job) or isinstance(job.task, Fetch | Import):
        return 0, 0
    return (
        (1, -job.task.images.count)
        if isinstance(job.task, Encode) and isinstance(job.task.images, ImageSet)
        else (2, 0)
    )


def _is_for_gan(job: Job) -> bool:
    return isinstance(job.task, TrainGan | DrawBank)


def _with_needs(job: Job) -> Iterator[Job]:
    for need in job.needs:
        yield from _with_needs(need)
    yield job


@dataclass(frozen=True)
class _Fit:
    model: ModelSpec
    job: Job
    prediction_work: Sequence[NetWork]
    """For one image."""
    selections: tuple[Selection, ...]
    given: EncoderSpec | None = None
    """The weights of a network that is used as it is."""
    first_parent: "_Fit | None" = None

    @property
    def network(self) -> "_Fit":
        return self.first_parent.network if self.first_parent else self


@dataclass(frozen=True)
class _Checks:
    """What a run on the user's own data needs beside its own evaluation, for a recommendation to rest on."""

    jobs: Sequence[Job] = ()
    second_fit: Mapping[Selection, Mapping[Role, Address]] = field(default_factory=dict)

    def added_to(self, run: RunSpec) -> RunSpec:
        needed = [job.key for end in self.jobs for job in _with_needs(end)]
        return replace(run, jobs=list(dict.fromkeys([*run.jobs, *needed])), second_fit=self.second_fit)


class _PairPlanner:
    def __init__(
        self, data: PairData, first_seed: int, selections: Sequence[Selection], val_half: int | None = None
    ) -> None:
        self.data, self.first_seed, self.val_half = data, first_seed, val_half
        self.info, self.sets, self.shared = data.info, data.sets, SharedInputs(data)
        self.seen = {role: data.sets[role].fingerprint for role in _FIT_ROLES if role in data.sets}
        if val_half is not None and Role.VAL in self.seen:
            self.seen[Role.VAL] += f", half {val_half}"
        self.selections, usual = _selections(data, selections), set(_selections(data, USUAL_SELECTIONS))
        # A fit has a file for each selection, so any but the usual files are part of its key.
        self.further_selections = tuple(sorted(set(self.selections) - usual))
        self.selections_key = [] if set(self.selections) == usual else sorted(self.selections)

    @cached_property
    def lacks_classes(self) -> bool:
        return lacks_classes(self.data)

    def checks(self, tree: RowTree, seed: int) -> _Checks:
        """One seed's second fit is enough to choose by."""
        if self.data.second_fit is None or seed != self.first_seed:
            return _Checks()
        run, evaluation = _PairPlanner(self.data.second_fit, self.first_seed, self.selections).run(tree, seed)
        return _Checks([evaluation], run.evaluations)

    def run(self, tree: RowTree, seed: int, sweep_of: str = "") -> tuple[RunSpec, Job]:
        check_training_images(tree, self.data)
        fit = self._fit(tree, seed, member=0)
        cheaper = f", {tree.row.label}" if sweep_of else ""
        fitting = replace(fit.job, title=fit.job.title + cheaper)
        stages = (Role.TEST,) if sweep_of else (Role.VAL, Role.CALIBRATION, Role.TEST)
        sets = {
            role: images for role, images in self.sets.items() if role.stage in stages and not (sweep_of and role.shift)
        }
        inputs = {role: self.shared.inputs(role, fit.model.encoder) for role in sets}
        addresses = {
            selection: {
                role: keys.evaluation(fit.model, selection, images.fingerprint) for role, images in sets.items()
            }
            for selection in fit.selections
        }
        # A small network's own row would spend as long on storing its features as on computing them.
        shares = fit.model.is_deep or (bool(tree.parents) and not sweep_of)
        features, storing = self._features(fit, sets if tree.reads_features and shares else ())
        images = 0 if features else len(fit.selections) * sum(each.count for each in sets.values())
        evaluation = Job(
            self._title("evaluate", tree, seed, member=0) + cheaper,
            Evaluate(fit.model, sets, {role: each.images for role, each in inputs.items()}, addresses, seed, features),
            outputs=[address for each in _in_fixed_order(addresses) for address in addresses[each].values()],
            needs=[fitting, *storing, *(job for each in inputs.values() for job in each.jobs)],
            work=[replace(work, images=images) for work in fit.prediction_work],
            other_seconds=_SCORING_SECONDS * sum(each.count for each in sets.values()),
        )
        jobs = {job.key: job for job in _with_needs(evaluation)}
        run = RunSpec(
            pair=self.info.pair,
            row=tree.row.name,
            label=tree.row.label,
            seed=seed,
            params=tree.params(),
            recipe=tree.recipe(),
            data=self.info.key,
            code=keys.code(fit.model.lineage()),
            model=fit.model,
            evaluations=addresses,
            generators=[
                job.outputs[0] for job in jobs.values() if isinstance(job.task, TrainGan | DrawBank | DrawProcedural)
            ],
            jobs=list(jobs),
            ood=sorted({each.ood for each in tree.lineage()} - {"none"}),
            tuning="; ".join(sorted(tree.tuning())) or "none",
            sweep_of=sweep_of,
        )
        return run, evaluation

    def _fit(self, tree: RowTree, seed: int, member: int) -> _Fit:
        if tree.use is Use.AS_GIVEN:
            return self._adopt(tree, seed)
        return self._derive(tree, seed, member) if tree.parents else self._train(tree, seed, member)

    def _adopt(self, tree: RowTree, seed: int) -> _Fit:
        title, given, number = self._title("load", tree, seed, 0), None, seed - self.first_seed
        if vectors := self.info.vectors:
            model = self._model(tree, None, (), [vectors.logits, vectors.mean, vectors.std, *self.selections_key])
            job = Job(title, AdoptLogits(model, vectors, self.info.class_names, self.selections), [model.fit])
        else:
            given, fetch = self.shared.pretrained(tree, number)
            order = list(matching(tree.row.architecture, tree.row.checkpoint(number), self.data).outputs)
            outputs = None if order == list(range(tree.traits(self.info.shape[1])[number].classes)) else order
            deciding = [given.weights, *(outputs or ()), *self.selections_key]
            model = replace(self._model(tree, None, (), deciding), cut=given.cut)
            job = Job(title, Adopt(model, given.weights, self.selections, outputs), [model.fit], [fetch])
        return _Fit(model, job, [NetWork("predict", 1, model, Recipe.batch_size)], self.selections, given)

    def _train(self, tree: RowTree, seed: int, member: int) -> _Fit:
        row, recipe, train = tree.row, tree.row.recipe, self.sets[Role.TRAIN]
        encoder, start, needs, network = None, None, [], [row.architecture.definition]
        if row.pretrained:
            pretrained, fetch = self.shared.pretrained(tree, seed - self.first_seed)
            encoder, start, needs = (
                (pretrained, None, []) if tree.use is Use.FROZEN else (None, pretrained.weights, [fetch])
            )
            network += [pretrained.weights] if row.weights else []
        # The labels alone do not show how many classes there are.
        network += [f"{self.info.classes} classes"] if self.lacks_classes else []
        network += self.further_selections
        outliers, (sets, makers) = self.shared.outliers(tree.ood, row.gan, encoder), self._fit_sets(encoder)
        model = self._model(tree, encoder, (), [recipe.stated(), outliers.key, seed, member, *filter(None, network)])
        checked = sum(self.sets[role].count for role in (Role.VAL, Role.VAL_OOD) if role in self.sets)
        work: list[Work] = [
            NetWork("step", recipe.epochs * train.count, model, recipe.batch_size),
            NetWork("validate", recipe.epochs * checked, model, recipe.batch_size),
        ]
        if isinstance(outliers.source, FreshImages):
            work.append(self.shared.gan_work("generate", recipe.epochs, row.gan))
        fitted = replace(model, params=row.fit_params)
        task = Train(fitted, recipe, sets, outliers.source, seed, member, start, self.further_selections)
        needs = [*needs, *makers, *outliers.jobs]
        job = Job(self._title("train", tree, seed, member), task, [model.fit], needs, work, recipe.epochs)
        selections = tuple(dict.fromkeys([*self.selections, *([Selection.LAST] if recipe.keep_last else [])]))
        return _Fit(model, job, [NetWork("predict", 1, model, recipe.batch_size)], selections)

    def _derive(self, tree: RowTree, seed: int, member: int) -> _Fit:
        names = [parent.row.name for parent in tree.parents]
        # The parents get one half of the validation set, and this row the other.
        theirs, own = (
            _PairPlanner(self.data, self.first_seed, self.selections, half) if tree.halves_val else self
            for half in (0, 1)
        )
        # Each member of this row gets parents of its own, and member 0 begins with the parent row's own fit.
        parents = [
            theirs._fit(parent, seed, member * names.count(name) + names[:index].count(name))
            for index, (name, parent) in enumerate(zip(names, tree.parents, strict=True))
        ]
        models, first = tuple(parent.model for parent in parents), parents[0]
        reads_train = tree.derives_from_train
        count, most = self.sets[Role.TRAIN].count, self.info.derived_from
        cut = [most] if reads_train and most and count > most else []
        outliers = self.shared.outliers(tree.ood, tree.row.gan, first.model.encoder)
        further = [*cut, *filter(None, [outliers.key]), *self.selections_key]
        model = own._model(tree, first.model.encoder, models, [[each.key for each in models], seed, member, *further])
        selections = tuple(name for name in first.selections if all(name in each.selections for each in parents))
        sets, makers = own._fit_sets(first.model.encoder)
        sets = replace(sets, most_train=most) if cut else sets
        read = [role for role in self.seen if role != Role.TRAIN or (reads_train and not cut)]
        features, storing = self._features(first, read if tree.reads_data and tree.reads_features else ())
        stored = outliers.source.images if isinstance(outliers.source, StoredImages) else None
        task = Derive(replace(model, params=tree.row.fit_params), sets, selections, seed, member, features, stored)
        prediction_work = [work for parent in parents for work in parent.prediction_work]
        passes = 0 if features or not reads_train else 1 if first.network.given else len(selections)
        work = [replace(each, images=passes * count) for each in prediction_work]
        needs = [*(each.job for each in parents), *makers, *storing, *outliers.jobs]
        job = Job(self._title("derive", tree, seed, member), task, [model.fit], needs, work)
        return _Fit(model, job, prediction_work, selections, first_parent=first)

    def _features(self, fit: _Fit, roles: Iterable[Role]) -> tuple[Features, list[Job]]:
        """Where the features of its network are stored, and the jobs that store them."""
        network, jobs = fit.network, []
        features: dict[Selection, dict[Role, Address]] = {}
        for role in roles:
            images = self.sets[role]
            if network.given:
                (job,) = self.shared.inputs(role, network.given).jobs
                addresses = dict.fromkeys(network.selections, job.outputs[0])
            else:
                addresses = {
                    s: keys.features(f"{network.model.fit}/{s}", images.fingerprint) for s in network.selections
                }
                title = f"compute the features of {role} for {network.job.title.partition(' ')[2]}"
                work = [replace(each, images=len(addresses) * images.count) for each in network.prediction_work]
                task = StoreFeatures(addresses, network.model, images)
                job = Job(
                    title,
                    task,
                    [addresses[each] for each in _in_fixed_order(addresses)],
                    [network.job],
                    [replace(each, activity="validate") for each in work],
                    auxiliary=True,
                )
            jobs.append(job)
            for selection, address in addresses.items():
                features.setdefault(selection, {})[role] = address
        return features, jobs

    def _fit_sets(self, encoder: EncoderSpec | None) -> tuple[FitSets, list[Job]]:
        inputs = {role: self.shared.inputs(role, encoder) for role in self.seen}
        sets = {role: each.images for role, each in inputs.items()}
        makers = [job for each in inputs.values() for job in each.jobs]
        return FitSets(sets[Role.TRAIN], sets.get(Role.VAL), sets.get(Role.VAL_OOD), self.val_half), makers

    def _model(
        self, tree: RowTree, encoder: EncoderSpec | None, parents: tuple[ModelSpec, ...], deciding: Any
    ) -> ModelSpec:
        row, info = tree.row, self.info
        name, code = row.found.plugin.name, row.found.code
        address = keys.fit(name, code, row.fit_params, self.seen, deciding)
        network = next(each.row.architecture for each in tree.lineage() if not each.parents)
        shape = (math.prod(encoder.cut.shape), 1, 1) if encoder and encoder.cut else info.shape
        definition, cut = network.definition, parents[0].cut if parents else None
        return ModelSpec(
            name, code, row.params, network.name, shape, info.classes, address, parents, encoder, definition, cut
        )

    def _title(self, verb: str, tree: RowTree, seed: int, member: int) -> str:
        title = f"{verb} {tree.row.name} on {self.info.pair}, seed {seed}" + (
            f", member {member + 1}" if member else ""
        )
        return title if self.val_half is None else f"{title}, with half of the validation set"
