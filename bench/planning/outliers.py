"""Plans the OOD samples that a row trains on. All fits on one pair share them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.roles import Role
from bench.data.pairs import PairData
from bench.data.sets import AnySet, GeneratedSet
from bench.planning import keys
from bench.planning.fits import FeatureSource, inputs
from bench.planning.job import Job
from bench.planning.rows import ResolvedRow
from bench.tasks.outliers import DrawBank, DrawProcedural, FreshOutliers, Outliers, StoredOutliers, TrainGan
from bench.tasks.work import GanWork
from bench.training.recipe import GanRecipe

# With fewer, a network on a small folder would learn the samples themselves.
_FEWEST_PROCEDURAL = 1024
# They are stored as one array, which for all of ImageNet would take 190 GB.
_MOST_BESIDE_STREAMED = 16_384


@dataclass(frozen=True)
class PlannedOutliers:
    source: Outliers | None = None
    key: object = None
    """Their part of a fit's key."""
    jobs: Sequence[Job] = ()


def plan_outliers(source: str, data: PairData, recipe: GanRecipe, frozen: FeatureSource | None) -> PlannedOutliers:
    if source == "none":
        return PlannedOutliers()
    if source == "av":
        return _stored(data.sets[Role.TRAIN_OOD], frozen)
    train, info = data.sets[Role.TRAIN], data.info
    if source == "syn":
        count = min(train.count, _MOST_BESIDE_STREAMED) if train.is_streamed else train.count
        address = keys.address("banks", train.fingerprint)
        bank = GeneratedSet(address, max(count, _FEWEST_PROCEDURAL), train.kind, train.encoding)
        task, seconds = DrawProcedural(bank.address, train, bank.count), 2e-7 * bank.count * info.shape[1] ** 2
        title = f"draw the procedural {info.noun}s of {info.pair}"
        return _stored(bank, frozen, Job(title, task, [bank.address], other_seconds=seconds))
    address = keys.address("gans", train.fingerprint, recipe.width, recipe.epochs, recipe.batch_size)
    fresh = FreshOutliers(TrainGan(address, train, info.shape[0], info.classes, recipe), recipe.ood_factor)
    work = gan_work("step", recipe.epochs, data, recipe)
    gan = Job(f"train the GAN of {info.pair}", fresh.gan, [address], [], [work], recipe.epochs)
    if not recipe.bank:
        return PlannedOutliers(fresh, [address, recipe.ood_factor], [gan])
    bank = GeneratedSet(keys.address("banks", address, recipe.ood_factor), train.count, train.kind)
    title, work = f"draw the GAN bank of {info.pair}", gan_work("generate", 1, data, recipe)
    return _stored(bank, frozen, Job(title, DrawBank(bank.address, fresh), [bank.address], [gan], [work]))


def plan_pictures(row: ResolvedRow, data: PairData, frozen: FeatureSource | None) -> PlannedOutliers:
    """Those that the row's augmentation mixes in."""
    if row.augmentation and row.augmentation.source == "folder":
        return _stored(row.augmentation.own_pictures(data.info.shape), frozen)
    return plan_outliers(row.augmentation.source if row.augmentation else "none", data, row.gan, frozen)


def gan_work(activity: str, epochs: int, data: PairData, recipe: GanRecipe) -> GanWork:
    images = epochs * data.sets[Role.TRAIN].count
    return GanWork(activity, images, data.info.shape, data.info.classes, recipe.width, recipe.batch_size)


def _stored(samples: AnySet, frozen: FeatureSource | None, *makers: Job) -> PlannedOutliers:
    taken, jobs = inputs({Role.TRAIN_OOD: samples}, frozen, makers)
    return PlannedOutliers(StoredOutliers(taken[Role.TRAIN_OOD]), samples.fingerprint, jobs)
