"""The tasks that make OOD training samples, and the sources that a fit draws them from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from bench.common.errors import BenchError
from bench.common.hashing import derive_seed
from bench.data.kinds import kind_named
from bench.data.sets import AnySet, SampleSet
from bench.nets.gan import LATENT_SIZE, GanTrainer, Generator
from bench.store.arrays import PICTURES, save_pictures
from bench.store.folder import Address
from bench.tasks.context import Context
from bench.training import ood
from bench.training.batches import PREDICTION_BATCH, Batches, to_pixels
from bench.training.recipe import GanRecipe
from bench.training.state import Checkpoint, State, capture, restore, snapshot

_GENERATOR_FILE = "generator.safetensors"
gan_seeds = partial(derive_seed, 0, 0, "gan")


@dataclass(frozen=True)
class TrainGan:
    """The pair's GAN, which all seeds and methods share."""

    address: Address
    train: SampleSet
    channels: int
    classes: int
    recipe: GanRecipe

    def run(self, context: Context) -> None:
        with context.resuming(self.address) as (draft, checkpoint):
            generator, history = self.fit(context.batches(self.train), context.on_epoch, checkpoint)
            draft.save_tensors(_GENERATOR_FILE, snapshot(generator.state_dict()))
            # The pictures are from the prior, with the classes in turn.
            latents = torch.randn(PICTURES, LATENT_SIZE, generator=torch.Generator().manual_seed(gan_seeds("pictures")))
            labels = torch.arange(PICTURES, device=context.device) % self.classes
            save_pictures(draft, {"ordinary": to_pixels(generator.frozen()(latents.to(context.device), labels))})
            schedule = {name: getattr(self.recipe, name) for name in ("width", "epochs", "batch_size")}
            draft.record.update(spec=schedule | {"train": self.train.fingerprint}, history=history)

    def fit(
        self, train: Batches, on_epoch: Callable[[dict[str, float]], None], checkpoint: Checkpoint
    ) -> tuple[Generator, list[dict[str, float]]]:
        torch.manual_seed(gan_seeds("weights"))
        trainer, history = GanTrainer(self.channels, self.classes, self.recipe.width, train.device), []
        if saved := checkpoint.read():
            restore(vars(trainer), saved.groups)
            history = saved.notes["history"]
        for epoch in range(len(history) + 1, self.recipe.epochs + 1):
            torch.manual_seed(gan_seeds("noise", epoch))
            indices = train.shuffled(gan_seeds("order", epoch)).split(self.recipe.batch_size)
            losses = [torch.stack(trainer.step(train.take(index), train.labels[index])) for index in indices]
            discriminator, generator = torch.stack(losses).mean(0).tolist()
            if not math.isfinite(discriminator + generator):
                raise BenchError(f"the GAN's loss is not finite in epoch {epoch}. Try another `gan.batch_size`.")
            history.append({"epoch": epoch, "discriminator_loss": discriminator, "generator_loss": generator})
            checkpoint.offer(lambda: State(capture(vars(trainer)), {"history": history}))
            on_epoch(history[-1])
        return trainer.generator, history


@dataclass(frozen=True)
class FreshOutliers:
    gan: TrainGan
    ood_factor: float

    def source(self, context: Context) -> ood.OodSource:
        generator = Generator(self.gan.channels, self.gan.classes, self.gan.recipe.width)
        generator.load_state_dict(context.store.tensors(self.gan.address, _GENERATOR_FILE))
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
            draft.save_set(map(to_pixels, batches), np.full(count, -1))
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
            draft.save_set(iter(batches), np.full(self.count, -1))
            draft.record.update(spec={"train": self.train.fingerprint})
