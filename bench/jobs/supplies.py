"""Plans what the fits on one pair share: OOD images, pretrained weights, and a frozen network's features."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.keys import result_key
from bench.core.recipe import GanRecipe
from bench.core.spec import EncoderSpec
from bench.data.pairs import PairData
from bench.jobs.features import Encode, Fetch
from bench.jobs.job import AnySet, EncodeWork, GanWork, Job, MadeSet
from bench.jobs.outliers import DrawBank, DrawProcedural, FreshImages, Outliers, StoredImages, TrainGan
from bench.training import procedural

# With fewer, a network on a small folder would learn the images themselves.
_FEWEST_PROCEDURAL = 1024


@dataclass(frozen=True)
class Supply:
    images: AnySet
    jobs: Sequence[Job] = ()
    """Those that make the images."""


@dataclass(frozen=True)
class OutlierSupply:
    source: Outliers | None = None
    key: object = None
    """Their part of a fit's key."""
    jobs: Sequence[Job] = ()


class Supplies:
    def __init__(self, data: PairData) -> None:
        self.info, self.sets = data.info, data.sets

    def pretrained(self, backbone: str) -> tuple[EncoderSpec, Job]:
        encoder = EncoderSpec(backbone, self.info.shape, f"pretrained/{result_key(backbone, self.info.shape)}")
        return encoder, Job(f"fetch the weights of {backbone}", Fetch(encoder), [encoder.weights])

    def inputs(self, role: str, encoder: EncoderSpec | None) -> Supply:
        """What a model takes for this set: its images, or their features."""
        return self._encoded(Supply(self.sets[role]), role, encoder)

    def outliers(self, source: str, recipe: GanRecipe, encoder: EncoderSpec | None) -> OutlierSupply:
        if source == "none":
            return OutlierSupply()
        if source == "av":
            supply = Supply(self.sets["train-ood"])
        elif source == "syn":
            supply = self._procedural()
        else:
            fresh, gan = self._gan(recipe)
            if not recipe.bank:
                return OutlierSupply(fresh, [fresh.gan.address, recipe.ood_factor], [gan])
            supply = self._bank(fresh, gan)
        inputs = self._encoded(supply, f"OOD {source}.", encoder)
        return OutlierSupply(StoredImages(inputs.images), supply.images.fingerprint, inputs.jobs)

    def gan_work(self, activity: str, epochs: int, recipe: GanRecipe) -> GanWork:
        images = epochs * self.sets["train"].count
        return GanWork(activity, images, self.info.shape, self.info.classes, recipe.width, recipe.batch_size)

    def _encoded(self, supply: Supply, name: str, encoder: EncoderSpec | None) -> Supply:
        if encoder is None:
            return supply
        images = supply.images
        features = MadeSet(f"features/{result_key(encoder.weights, images.fingerprint)}", images.count)
        task, needs = Encode(features.address, encoder, images), [self.pretrained(encoder.backbone)[1], *supply.jobs]
        work = [EncodeWork("encode", images.count, encoder)]
        title = f"compute the features of {self.info.pair}, {name}"
        return Supply(features, [Job(title, task, [features.address], needs, work)])

    def _procedural(self) -> Supply:
        train = self.sets["train"]
        address = f"banks/{result_key('procedural', procedural.REVISION, train.fingerprint)}"
        task = DrawProcedural(address, train, max(train.count, _FEWEST_PROCEDURAL))
        seconds = 2e-7 * task.count * self.info.shape[1] ** 2
        job = Job(f"draw the procedural images of {self.info.pair}", task, [address], other_seconds=seconds)
        return Supply(MadeSet(address, task.count), [job])

    def _gan(self, recipe: GanRecipe) -> tuple[FreshImages, Job]:
        info, train = self.info, self.sets["train"]
        address = f"gans/{result_key(train.fingerprint, recipe.width, recipe.epochs, recipe.batch_size)}"
        task = TrainGan(address, train, info.shape[0], info.classes, recipe)
        work = [self.gan_work("step", recipe.epochs, recipe)]
        job = Job(f"train the GAN of {info.pair}", task, [address], [], work, recipe.epochs)
        return FreshImages(task, recipe.ood_factor), job

    def _bank(self, fresh: FreshImages, gan: Job) -> Supply:
        address = f"banks/{result_key(fresh.gan.address, fresh.ood_factor)}"
        work = [self.gan_work("generate", 1, fresh.gan.recipe)]
        job = Job(f"draw the GAN bank of {self.info.pair}", DrawBank(address, fresh), [address], [gan], work)
        return Supply(MadeSet(address, fresh.gan.train.count), [job])
