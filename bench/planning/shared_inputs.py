"""Plans what the fits on one pair share: OOD images, pretrained weights, and a frozen network's features."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.roles import Role
from bench.data.image_lists import StreamedSet
from bench.data.pairs import PairData
from bench.planning import keys
from bench.planning.job import Job
from bench.planning.trees import RowTree, Use
from bench.store.folder import Address
from bench.tasks.context import AnySet, GeneratedSet
from bench.tasks.features import Encode, Fetch, Import
from bench.tasks.outliers import DrawBank, DrawProcedural, FreshImages, Outliers, StoredImages, TrainGan
from bench.tasks.work import EncodeWork, GanWork
from bench.training.recipe import GanRecipe
from bench.training.spec import EncoderSpec

# With fewer, a network on a small folder would learn the images themselves.
_FEWEST_PROCEDURAL = 1024
# They are stored as one array, which for all of ImageNet would take 190 GB.
_MOST_BESIDE_STREAMED = 16_384


@dataclass(frozen=True)
class PlannedSet:
    images: AnySet
    jobs: Sequence[Job] = ()
    """Those that make the images."""


@dataclass(frozen=True)
class PlannedOutliers:
    source: Outliers | None = None
    key: object = None
    """Their part of a fit's key."""
    jobs: Sequence[Job] = ()


class SharedInputs:
    def __init__(self, data: PairData) -> None:
        self.info, self.sets = data.info, data.sets
        self._fetching: dict[Address, Job] = {}

    def pretrained(self, tree: RowTree, number: int) -> tuple[EncoderSpec, Job]:
        """The weights that a trained row starts from. `number` chooses among the user's files."""
        architecture, shape, weights = tree.row.architecture, self.info.shape, tree.row.checkpoint(number)
        name, definition, keeps_head = architecture.name, architecture.definition, tree.use is Use.AS_GIVEN
        traits = architecture.given(shape[1], weights, keeps_head=keeps_head)
        cut = traits.cut
        assert cut is not None
        with_head = not weights.file and architecture.published_classes(shape[1]) == self.info.classes
        address = keys.pretrained(name, shape, definition, weights, with_head, cut)
        encoder = EncoderSpec(name, shape, address, definition, cut)
        is_local = weights.file or architecture.folder
        task = Import(encoder, keeps_head, architecture, weights) if is_local else Fetch(encoder, keeps_head)
        title = f"{'read' if is_local else 'fetch'} the weights of {name}"
        job = self._fetching[encoder.weights] = Job(title, task, [encoder.weights])
        return encoder, job

    def inputs(self, role: Role, encoder: EncoderSpec | None) -> PlannedSet:
        """What a model takes for this set: its images, or their features."""
        return self._encoded(PlannedSet(self.sets[role]), role, encoder)

    def outliers(self, source: str, recipe: GanRecipe, encoder: EncoderSpec | None) -> PlannedOutliers:
        if source == "none":
            return PlannedOutliers()
        if source == "av":
            planned = PlannedSet(self.sets[Role.TRAIN_OOD])
        elif source == "syn":
            planned = self._procedural()
        else:
            fresh, gan = self._gan(recipe)
            if not recipe.bank:
                return PlannedOutliers(fresh, [fresh.gan.address, recipe.ood_factor], [gan])
            planned = self._bank(fresh, gan)
        inputs = self._encoded(planned, f"OOD {source}.", encoder)
        return PlannedOutliers(StoredImages(inputs.images), planned.images.fingerprint, inputs.jobs)

    def gan_work(self, activity: str, epochs: int, recipe: GanRecipe) -> GanWork:
        images = epochs * self.sets[Role.TRAIN].count
        return GanWork(activity, images, self.info.shape, self.info.classes, recipe.width, recipe.batch_size)

    def _encoded(self, planned: PlannedSet, name: str, encoder: EncoderSpec | None) -> PlannedSet:
        if encoder is None:
            return planned
        images = planned.images
        features = GeneratedSet(keys.features(encoder.weights, images.fingerprint), images.count)
        task, needs = Encode(features.address, encoder, images), [self._fetching[encoder.weights], *planned.jobs]
        work = [EncodeWork("encode", images.count, encoder)]
        title = f"compute the features of {self.info.pair}, {name}"
        return PlannedSet(features, [Job(title, task, [features.address], needs, work)])

    def _procedural(self) -> PlannedSet:
        train = self.sets[Role.TRAIN]
        address = keys.procedural_bank(train.fingerprint)
        count = min(train.count, _MOST_BESIDE_STREAMED) if isinstance(train, StreamedSet) else train.count
        task = DrawProcedural(address, train, max(count, _FEWEST_PROCEDURAL))
        seconds = 2e-7 * task.count * self.info.shape[1] ** 2
        job = Job(f"draw the procedural {self.info.noun}s of {self.info.pair}", task, [address], other_seconds=seconds)
        return PlannedSet(GeneratedSet(address, task.count), [job])

    def _gan(self, recipe: GanRecipe) -> tuple[FreshImages, Job]:
        info, train = self.info, self.sets[Role.TRAIN]
        address = keys.gan(train.fingerprint, recipe)
        task = TrainGan(address, train, info.shape[0], info.classes, recipe)
        work = [self.gan_work("step", recipe.epochs, recipe)]
        job = Job(f"train the GAN of {info.pair}", task, [address], [], work, recipe.epochs)
        return FreshImages(task, recipe.ood_factor), job

    def _bank(self, fresh: FreshImages, gan: Job) -> PlannedSet:
        address = keys.gan_bank(fresh.gan.address, fresh.ood_factor)
        work = [self.gan_work("generate", 1, fresh.gan.recipe)]
        job = Job(f"draw the GAN bank of {self.info.pair}", DrawBank(address, fresh), [address], [gan], work)
        return PlannedSet(GeneratedSet(address, fresh.gan.train.count), [job])
