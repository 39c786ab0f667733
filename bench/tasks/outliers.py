"""The tasks that make OOD training samples, and the sources that a fit draws them from."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from bench.common.hashing import derive_seed
from bench.data.kinds import kind_named
from bench.data.sets import AnySet, SampleSet, write_rows
from bench.nets.gan import Generator
from bench.store.folder import Address
from bench.store.pictures import COUNT as PICTURES, save_pictures
from bench.tasks.context import Context
from bench.training import ood
from bench.training.batches import PREDICTION_BATCH, to_pixels
from bench.training.gan import gan_seeds, ordinary_samples, train_gan
from bench.training.recipe import GanRecipe
from bench.training.state import snapshot


@dataclass(frozen=True)
class TrainGan:
    address: Address
    train: SampleSet
    channels: int
    classes: int
    recipe: GanRecipe

    def run(self, context: Context) -> None:
        with context.resuming(self.address) as (draft, checkpoint):
            schedule = {name: getattr(self.recipe, name) for name in ("width", "epochs", "batch_size")}
            generator, history = train_gan(
                context.batches(self.train), self.classes, on_epoch=context.on_epoch, checkpoint=checkpoint, **schedule
            )
            save_file(snapshot(generator.state_dict()), draft.path / "generator.safetensors")
            save_pictures(draft.path, {"ordinary": to_pixels(ordinary_samples(generator, PICTURES, context.device))})
            draft.record.update(spec=schedule | {"train": self.train.fingerprint}, history=history)


@dataclass(frozen=True)
class FreshOutliers:
    gan: TrainGan
    ood_factor: float

    def source(self, context: Context) -> ood.OodSource:
        generator = Generator(self.gan.channels, self.gan.classes, self.gan.recipe.width)
        generator.load_state_dict(load_file(context.store.path(self.gan.address) / "generator.safetensors"))
        labels = torch.from_numpy(self.gan.train.labels()).to(context.device)
        return ood.generated(generator.to(context.device), labels, self.ood_factor)


@dataclass(frozen=True)
class StoredOutliers:
    samples: AnySet

    def source(self, context: Context) -> ood.OodSource:
        return ood.stored(context.batches(self.samples))


Outliers = FreshOutliers | StoredOutliers


@dataclass(frozen=True)
class DrawBank:
    """As many generated images as the training set has, drawn once."""

    address: Address
    fresh: FreshOutliers

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            count = self.fresh.gan.train.count
            sizes = [min(PREDICTION_BATCH, count - start) for start in range(0, count, PREDICTION_BATCH)]
            batches = self.fresh.source(context)(sizes, gan_seeds("bank"))
            write_rows(draft.path, chain.from_iterable(map(to_pixels, batches)), self.fresh.gan.train.samples().shape)
            np.save(draft.path / "labels.npy", np.full(count, -1))
            draft.record.update(spec={"gan": self.fresh.gan.address, "ood_factor": self.fresh.ood_factor})


@dataclass(frozen=True)
class DrawProcedural:
    address: Address
    train: SampleSet
    count: int

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            train = self.train.samples()
            batches = kind_named(self.train.kind).outliers(train, self.count, derive_seed(0, 0, "procedural"))
            write_rows(draft.path, chain.from_iterable(batches), (self.count, *train.shape[1:]), train.dtype.str)
            np.save(draft.path / "labels.npy", np.full(self.count, -1))
            draft.record.update(spec={"train": self.train.fingerprint})
