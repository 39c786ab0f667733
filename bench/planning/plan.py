"""From rows, pairs and seeds to the graph of jobs. Each result is named by what decides it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bench.common import limits
from bench.common.errors import BenchError
from bench.core.roles import USUAL_SELECTIONS, Role, Selection
from bench.data import splits
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.data.sets import SampleSet, SetPart
from bench.planning import keys
from bench.planning.fits import Fit, FitRequest, inputs
from bench.planning.job import Job
from bench.planning.outliers import plan_outliers
from bench.planning.trees import RowTree
from bench.store.manifest import RunSpec
from bench.tasks.features import StoreFeatures
from bench.tasks.given import StoreWeights
from bench.tasks.models import FIT_ROLES, Derive, Evaluate
from bench.tasks.outliers import DrawBank, DrawProcedural, StoredOutliers, TrainGan
from bench.training.spec import EncoderSpec

_SCORING_SECONDS = 1e-5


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
    for number in range(seeds):
        for data, every in pairs:
            request = _request(data, selections, first_seed + number, number)
            trees = [tree for tree in every if number == 0 or not _is_one_network(tree)]
            planned = [_run_with_second_fit(tree, request) for tree in trees]
            wholes = zip(trees, [run.variant for run, _ in planned], strict=True)
            planned += [_run(cheaper, request, variant) for tree, variant in wholes for cheaper in tree.sweep]
            runs += [run for run, _ in planned]
            searching = {tree.row.name for tree in trees if getattr(tree.row.method, "searches_train", False)}
            planned.sort(key=lambda each: each[0].row not in searching)
            for job in sorted((job for _, needed in planned for job in needed), key=_urgency):
                jobs.setdefault(job.key, job)
    return Plan(list(jobs.values()), runs, [data.info for data, _ in pairs])


def check_size(trees: Iterable[RowTree], repeats: int) -> None:
    """Before anything is planned. A fit that rows share is counted in each."""
    if (count := repeats * sum(each.fits + 1 for tree in trees for each in (tree, *tree.sweep))) > limits.JOBS:
        raise BenchError(
            f"the grid has up to {count:,} jobs; the limit is {limits.JOBS:,}. Use fewer seeds, trials, rows or pairs."
        )


def _request(data: PairData, asked: Sequence[Selection], seed: int, number: int) -> FitRequest:
    """With the selections that the data allows. Timing, tuning and an export need `id-only`, so it is always there."""
    has_val = Role.VAL in data.sets and data.sets[Role.VAL].count
    wanted = dict.fromkeys([*asked, Selection.ID_ONLY] if has_val else [Selection.LAST])
    selections = tuple(each for each in wanted if Role.VAL_OOD in data.sets or not each.sees_ood)
    return FitRequest(
        data, {role: data.sets[role] for role in FIT_ROLES if role in data.sets}, selections, seed, number
    )


def _is_one_network(tree: RowTree) -> bool:
    """A published network is the same under every seed, and copies of its results would feign a variance of zero."""
    return all(not each.trains and not each.row.weights for each in tree.origins)


def _urgency(job: Job) -> tuple[int, int]:
    """The GAN is the longest chain. Many jobs wait for features, which end soonest if the largest set starts first."""
    match job.task:
        case TrainGan() | DrawBank() | StoreWeights():
            return 0, 0
        case StoreFeatures(network=EncoderSpec(), samples=SampleSet(count=count)):
            return 1, -count
    return 2, 0


def _with_needs(job: Job) -> Iterator[Job]:
    for need in job.needs:
        yield from _with_needs(need)
    yield job


def _run_with_second_fit(tree: RowTree, request: FitRequest) -> tuple[RunSpec, list[Job]]:
    """A recommendation on the user's own data may rest on a second fit. One seed's is enough to choose by."""
    run, jobs = _run(tree, request)
    if not request.data.second_fit or request.number:
        return run, jobs
    second, more = _run(tree, _request(request.data.second_fit, request.selections, request.seed, 0))
    return replace(run, jobs=list(dict.fromkeys([*run.jobs, *second.jobs])), second_fit=second.evaluations), jobs + more


def _run(tree: RowTree, request: FitRequest, sweep_of: str = "") -> tuple[RunSpec, list[Job]]:
    """With all the jobs that it needs."""
    fit, row = _fit(tree, request), tree.row
    cheaper = f", {row.label}" if sweep_of else ""
    stages = (Role.TEST,) if sweep_of else (Role.VAL, Role.CALIBRATION, Role.TEST)
    every = request.data.sets.items()
    sets = {role: each for role, each in every if role.stage in stages and each.count and not (sweep_of and role.shift)}
    taken, makers = inputs(sets, fit.frozen)
    addresses = {
        selection: {
            role: keys.address("evaluations", fit.model.key, selection, each.fingerprint) for role, each in sets.items()
        }
        for selection in fit.selections
    }
    # A small network's own row would spend as long on storing its features as on computing them.
    shares = fit.model.is_deep or (bool(tree.parents) and not sweep_of)
    moments = _stores_moments(tree, fit, request)
    features, storing = fit.stored_features(
        sets if moments or (tree.reads_features and shares) else {}, moments=moments
    )
    count = sum(each.count for each in sets.values())
    evaluation = Job(
        f"evaluate {request.title(row)}{cheaper}",
        Evaluate(fit.model, sets, taken, addresses, request.seed, features),
        outputs=[address for each in addresses.values() for address in each.values()],
        needs=[replace(fit.job, title=fit.job.title + cheaper), *storing, *makers],
        work=[replace(each, images=0 if features else len(fit.selections) * count) for each in fit.prediction_work],
        other_seconds=_SCORING_SECONDS * count,
    )
    jobs = list({job.key: job for job in _with_needs(evaluation)}.values())
    run = RunSpec(
        pair=request.info.pair,
        row=row.name,
        label=row.label,
        seed=request.seed,
        params=tree.params(),
        recipe=tree.recipe(),
        data=request.info.key,
        code=keys.code_of(fit.model),
        model=fit.model,
        evaluations=addresses,
        generators=[job.outputs[0] for job in jobs if isinstance(job.task, TrainGan | DrawBank | DrawProcedural)],
        jobs=[job.key for job in jobs],
        ood=tree.ood_sources,
        family=tree.family,
        tuning="; ".join(sorted(tree.tuning())) or "none",
        sweep_of=sweep_of,
    )
    return run, jobs


def _stores_moments(tree: RowTree, fit: Fit, request: FitRequest) -> bool:
    reads = getattr(tree.row.method, "reads_moments", False) and len(tree.origins) == 1
    return reads and fit.model.is_deep and request.info.kind.has_pixels


def _fit(tree: RowTree, request: FitRequest) -> Fit:
    if tree.origin:
        return tree.origin.plan(request)
    of_parents = request
    if tree.halves_val:
        val = request.sets[Role.VAL]
        halves = (SetPart(val, f"half {each}", splits.half(val.count, each)) for each in (0, 1))
        of_parents, request = (request.with_set(Role.VAL, half) for half in halves)
    members = tree.members(request.member)
    parents = [_fit(each, replace(of_parents, member=n)) for each, n in zip(tree.parents, members, strict=True)]
    return _derive(tree, parents, request)


def _derive(tree: RowTree, parents: Sequence[Fit], request: FitRequest) -> Fit:
    row, first, train, most = tree.row, parents[0], request.data.sets[Role.TRAIN], request.info.kind.most_to_derive
    reads_all_train = tree.derives_from_train
    if reads_all_train and most and train.count > most:
        part = SetPart(train, f"{most} by class", splits.cut_by_class(train.labels(), most))
        request, reads_all_train = request.with_set(Role.TRAIN, part), False
    outliers = plan_outliers(row.ood, request.data, row.gan, first.frozen)
    selections = tuple(name for name in first.selections if all(name in each.selections for each in parents))
    own = request.model(row, [each.model.key for each in parents], outliers.key, sorted(selections))
    # The network, and what it takes, are the first parent's.
    models = tuple(each.model for each in parents)
    model = replace(first.model, method=own.method, code=own.code, params=own.params, fit=own.fit, parents=models)
    sets, makers = inputs(request.sets, first.frozen)
    read = {role: each for role, each in request.sets.items() if each.count and (role != Role.TRAIN or reads_all_train)}
    moments = _stores_moments(tree, first, request)
    is_stored = tree.reads_data and (moments or tree.reads_features)
    features, storing = first.stored_features(read if is_stored else {}, moments=moments)
    stored = outliers.source.samples if isinstance(outliers.source, StoredOutliers) else None
    fitted = replace(model, params=row.fit_params)
    task = Derive(fitted, sets, selections, request.seed, request.member, features, stored)
    prediction_work = list({each.model.key: each for parent in parents for each in parent.prediction_work}.values())
    passes = 0 if features or not tree.derives_from_train else len(selections) if tree.origins[0].trains else 1
    work = [replace(each, images=passes * sets[Role.TRAIN].count) for each in prediction_work]
    needs = [*(each.job for each in parents), *makers, *storing, *outliers.jobs]
    job = Job(f"derive {request.title(row)}", task, [model.fit], needs, work)
    return Fit(model, job, selections, prediction_work, first.features, first.frozen)
