"""From rows, pairs and seeds to the graph of jobs. Each result is named by what decides it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.core.keys import result_key
from bench.core.recipe import LAST, SELECTIONS, GanRecipe
from bench.core.spec import ModelSpec
from bench.data.pairs import PairData
from bench.jobs import tasks
from bench.jobs.job import GanWork, Job, NetWork, Work
from bench.jobs.trees import RowTree
from bench.store.folder import Address
from bench.store.manifest import RunSpec


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    """Seed by seed, and each job after those that it needs."""
    runs: Sequence[RunSpec]


def plan(pairs: Sequence[tuple[PairData, Sequence[RowTree]]], seeds: int) -> Plan:
    jobs: dict[str, Job] = {}
    runs = []
    planners = [(_PairPlanner(data), trees) for data, trees in pairs]
    for seed in range(seeds):
        for planner, trees in planners:
            planned = [planner.run(tree, seed) for tree in trees]
            wholes = zip(trees, [run.variant for run, _ in planned], strict=True)
            planned += [planner.run(cheap, seed, variant) for tree, variant in wholes for cheap in tree.sweep]
            runs += [run for run, _ in planned]
            needed = [job for _, evaluation in planned for job in _with_needs(evaluation)]
            # The GAN is the longest chain, so it starts first while the other workers train what does not need it.
            for job in sorted(needed, key=lambda job: not isinstance(job.task, tasks.TrainGan | tasks.DrawBank)):
                jobs.setdefault(job.key, job)
    return Plan(list(jobs.values()), runs)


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


class _PairPlanner:
    def __init__(self, data: PairData) -> None:
        self.info, self.sets = data.info, data.sets
        self.fit_sets = tasks.FitSets(data.sets["train"], data.sets.get("val"), data.sets.get("val-ood"))
        self.seen = {role: data.sets[role].fingerprint for role in ("train", "val", "val-ood") if role in data.sets}
        self.selections = SELECTIONS if "val-ood" in data.sets else ("id-only",) if "val" in data.sets else (LAST,)

    def run(self, tree: RowTree, seed: int, sweep_of: str = "") -> tuple[RunSpec, Job]:
        fit = self._fit(tree, seed, member=0)
        kinds = ("test",) if sweep_of else ("val", "test")
        sets = {role: images for role, images in self.sets.items() if role.startswith(kinds)}
        addresses = {
            selection: {
                role: f"evaluations/{result_key(fit.model.key, selection, images.fingerprint)}"
                for role, images in sets.items()
            }
            for selection in self.selections
        }
        images = len(self.selections) * sum(each.count for each in sets.values())
        evaluation = Job(
            self._title("evaluate", tree, seed, member=0) + f", {tree.row.label}" * bool(sweep_of),
            tasks.Evaluate(fit.model, sets, addresses, seed),
            outputs=[address for by_role in addresses.values() for address in by_role.values()],
            needs=[fit.job],
            work=[replace(work, images=images) for work in fit.prediction_work],
        )
        jobs = {job.key: job for job in _with_needs(evaluation)}
        generators = [job.outputs[0] for job in jobs.values() if isinstance(job.task, tasks.TrainGan | tasks.DrawBank)]
        run = RunSpec(
            pair=self.info.pair,
            row=tree.row.name,
            label=tree.row.label,
            seed=seed,
            params=tree.params(),
            recipe=tree.recipe(),
            data=self.info.key,
            code=result_key(sorted({model.code for model in fit.model.lineage()})),
            model=fit.model,
            evaluations=addresses,
            generators=generators,
            jobs=list(jobs),
            ood=sorted({each.ood for each in tree.lineage()} - {"none"}),
            tuning="; ".join(sorted({origin for each in tree.lineage() for origin in each.row.tuning})) or "none",
            sweep_of=sweep_of,
        )
        return run, evaluation

    def _fit(self, tree: RowTree, seed: int, member: int) -> _Fit:
        return self._derive(tree, seed, member) if tree.parents else self._train(tree, seed, member)

    def _train(self, tree: RowTree, seed: int, member: int) -> _Fit:
        row, recipe, train = tree.row, tree.row.recipe, self.sets["train"]
        outliers, outlier_key, needs = self._outliers(tree.ood, row.gan)
        model = self._model(tree, recipe.backbone, (), [asdict(recipe), outlier_key, seed, member])
        checked = sum(self.sets[role].count for role in ("val", "val-ood") if role in self.sets)
        work: list[Work] = [
            NetWork("step", recipe.epochs * train.count, model, recipe.batch_size),
            NetWork("validate", recipe.epochs * checked, model, recipe.batch_size),
        ]
        if isinstance(outliers, tasks.FreshImages):
            work.append(self._gan_work("generate", recipe.epochs, row.gan))
        task = tasks.Train(replace(model, params=row.fit_params), recipe, self.fit_sets, outliers, seed, member)
        job = Job(self._title("train", tree, seed, member), task, [model.fit], needs, work, recipe.epochs)
        return _Fit(model, job, [NetWork("predict", 1, model, recipe.batch_size)])

    def _derive(self, tree: RowTree, seed: int, member: int) -> _Fit:
        names = [parent.row.name for parent in tree.parents]
        # Each member of this row gets parents of its own, and member 0 begins with the parent row's own fit.
        parents = [
            self._fit(parent, seed, member * names.count(name) + names[:index].count(name))
            for index, (name, parent) in enumerate(zip(names, tree.parents, strict=True))
        ]
        models = tuple(parent.model for parent in parents)
        model = self._model(tree, models[0].backbone, models, [[each.key for each in models], seed, member])
        task = tasks.Derive(replace(model, params=tree.row.fit_params), self.fit_sets, self.selections, seed, member)
        prediction_work = [work for parent in parents for work in parent.prediction_work]
        images = len(self.selections) * self.sets["train"].count if tree.reads_data else 0
        work = [replace(each, images=images) for each in prediction_work]
        job = Job(self._title("derive", tree, seed, member), task, [model.fit], [each.job for each in parents], work)
        return _Fit(model, job, prediction_work)

    def _model(self, tree: RowTree, backbone: str, parents: tuple[ModelSpec, ...], deciding: Any) -> ModelSpec:
        row, info = tree.row, self.info
        name, code = row.found.plugin.name, row.found.code
        address = f"fits/{result_key(name, code, row.fit_params, self.seen, deciding)}"
        return ModelSpec(name, code, row.params, backbone, info.shape, info.classes, address, parents)

    def _outliers(self, source: str, recipe: GanRecipe) -> tuple[tasks.Outliers | None, Any, Sequence[Job]]:
        """A fit's OOD images, their part of its key, and the jobs that make them."""
        if source == "none":
            return None, None, []
        if source == "av":
            return tasks.AvailableImages(self.sets["train-ood"]), self.sets["train-ood"].fingerprint, []
        info, train = self.info, self.sets["train"]
        address: Address = f"gans/{result_key(train.fingerprint, recipe.width, recipe.epochs, recipe.batch_size)}"
        gan = tasks.TrainGan(address, train, info.shape[0], info.classes, recipe)
        work = [self._gan_work("step", recipe.epochs, recipe)]
        gan_job = Job(f"train the GAN of {info.pair}", gan, [address], [], work, recipe.epochs)
        fresh = tasks.FreshImages(gan, recipe.ood_factor)
        if not recipe.bank:
            return fresh, [address, recipe.ood_factor], [gan_job]
        bank = tasks.DrawBank(f"banks/{result_key(address, recipe.ood_factor)}", fresh)
        work = [self._gan_work("generate", 1, recipe)]
        return bank, bank.address, [Job(f"draw the GAN bank of {info.pair}", bank, [bank.address], [gan_job], work)]

    def _gan_work(self, activity: str, epochs: int, recipe: GanRecipe) -> GanWork:
        images = epochs * self.sets["train"].count
        return GanWork(activity, images, self.info.shape, self.info.classes, recipe.width, recipe.batch_size)

    def _title(self, verb: str, tree: RowTree, seed: int, member: int) -> str:
        return f"{verb} {tree.row.name} on {self.info.pair}, seed {seed}" + (f", member {member + 1}" * bool(member))
