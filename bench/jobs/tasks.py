"""What each kind of job does in its worker. The tasks that fit are given no test set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from bench.core.derived import Derived, FitData
from bench.core.keys import derive_seed
from bench.core.method import Method
from bench.core.recipe import GanRecipe, Recipe
from bench.core.spec import ModelSpec
from bench.data.sets import ImageSet
from bench.jobs.job import Context
from bench.nets.gan import Generator
from bench.store.folder import Address
from bench.store.pictures import COUNT as PICTURES
from bench.store.pictures import save_pictures, telling_pictures
from bench.store.predictions import Predictions
from bench.training import ood
from bench.training.gan import gan_seeds, ordinary_samples, train_gan
from bench.training.images import PREDICTION_BATCH, DeviceImages, TrainingData, to_pixels
from bench.training.models import build_net, derive_state, snapshot, tensor_file
from bench.training.predict import predict_set
from bench.training.timing import time_model
from bench.training.trainer import Trainer


@dataclass(frozen=True)
class FitSets:
    train: ImageSet
    val: ImageSet | None
    val_ood: ImageSet | None

    def on(self, device: torch.device) -> TrainingData:
        val, val_ood = (DeviceImages.of(each, device) if each else None for each in (self.val, self.val_ood))
        return TrainingData(DeviceImages.of(self.train, device), val, val_ood)


@dataclass(frozen=True)
class TrainGan:
    address: Address
    train: ImageSet
    channels: int
    classes: int
    recipe: GanRecipe

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            schedule = {name: getattr(self.recipe, name) for name in ("width", "epochs", "batch_size")}
            images = DeviceImages.of(self.train, context.device)
            generator, history = train_gan(images, self.classes, on_epoch=context.on_epoch, **schedule)
            save_file(snapshot(generator.state_dict()), draft.path / "generator.safetensors")
            save_pictures(draft.path, {"ordinary": to_pixels(ordinary_samples(generator, PICTURES, context.device))})
            draft.record.update(spec=schedule | {"train": self.train.fingerprint}, history=history)


@dataclass(frozen=True)
class FreshImages:
    gan: TrainGan
    ood_factor: float

    def source(self, context: Context) -> ood.OodSource:
        generator = Generator(self.gan.channels, self.gan.classes, self.gan.recipe.width)
        generator.load_state_dict(load_file(context.store.path(self.gan.address) / "generator.safetensors"))
        labels = torch.from_numpy(self.gan.train.labels()).to(context.device)
        return ood.generated(generator.to(context.device), labels, self.ood_factor)


@dataclass(frozen=True)
class DrawBank:
    """As many generated images as the training set has, drawn once."""

    address: Address
    fresh: FreshImages

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            whole, rest = divmod(self.fresh.gan.train.count, PREDICTION_BATCH)
            batches = self.fresh.source(context)([PREDICTION_BATCH] * whole + [rest] * bool(rest), gan_seeds("bank"))
            np.save(draft.path / "images.npy", np.concatenate([to_pixels(x) for x in batches]))
            np.save(draft.path / "labels.npy", np.full(self.fresh.gan.train.count, -1))
            draft.record.update(spec={"gan": self.fresh.gan.address, "ood_factor": self.fresh.ood_factor})

    def source(self, context: Context) -> ood.OodSource:
        bank = ImageSet(context.store.path(self.address), self.fresh.gan.train.count, self.address)
        return AvailableImages(bank).source(context)


@dataclass(frozen=True)
class AvailableImages:
    images: ImageSet

    def source(self, context: Context) -> ood.OodSource:
        return ood.stored(DeviceImages.of(self.images, context.device))


Outliers = FreshImages | DrawBank | AvailableImages


@dataclass(frozen=True)
class Train:
    model: ModelSpec
    recipe: Recipe
    sets: FitSets
    outliers: Outliers | None
    seed: int
    member: int

    def run(self, context: Context) -> None:
        method, seeds = context.loader().method(self.model), partial(derive_seed, self.seed, self.member)
        assert isinstance(method, Method)
        with context.writing(self.model.fit) as draft:
            outliers = self.outliers.source(context) if self.outliers else None
            if outliers:
                save_pictures(draft.path, {"outliers": to_pixels(next(outliers([PICTURES], seeds("pictures"))))})
            torch.manual_seed(seeds("weights"))
            net = build_net(self.model, method).to(context.device)
            trainer = Trainer(method, net, self.recipe, self.sets.on(context.device), outliers, seeds)
            trained = trainer.fit(context.on_epoch)
            for selection, weights in trained.weights.items():
                save_file(weights, draft.path / tensor_file(selection))
            spec = asdict(self.model) | {"recipe": asdict(self.recipe), "seed": self.seed, "member": self.member}
            draft.record.update(spec=spec, history=trained.history, chosen=trained.chosen)


@dataclass(frozen=True)
class Derive:
    model: ModelSpec
    sets: FitSets
    selections: tuple[str, ...]
    seed: int
    member: int

    def run(self, context: Context) -> None:
        loader = context.loader()
        method = loader.method(self.model)
        assert isinstance(method, Derived)
        with context.writing(self.model.fit) as draft:
            data = self.sets.on(context.device)
            for selection in self.selections:
                basis = loader.basis(self.model, selection, {})
                torch.manual_seed(derive_seed(self.seed, self.member, "derive"))
                allowed = FitData(data.train, data.val or data.train, data.val_ood if selection == "paper" else None)
                save_file(derive_state(method, basis, allowed), draft.path / tensor_file(selection))
            spec = asdict(self.model) | {"seed": self.seed, "member": self.member}
            draft.record.update(spec=spec, history=[], chosen={})


@dataclass(frozen=True)
class Evaluate:
    """Makes those of a model's evaluations that are missing."""

    model: ModelSpec
    sets: Mapping[str, ImageSet]
    addresses: Mapping[str, Mapping[str, Address]]
    seed: int

    def run(self, context: Context) -> None:
        store, loader = context.store, context.loader()
        # Two selections often choose the same epoch, and then their predictions are the same too.
        made: dict[tuple[object, ...], Address] = {}
        for selection, by_role in self.addresses.items():
            model = loader.model(self.model, selection)
            weights = [store.record(each.fit)["files"][tensor_file(selection)] for each in self.model.lineage()]
            for role, address in by_role.items():
                twin = made.setdefault((role, *weights), address)
                if store.has(address):
                    continue
                with context.writing(address) as draft:
                    images = self.sets[role]
                    if twin == address:
                        torch.manual_seed(derive_seed(self.seed, 0, "predict", images.fingerprint))
                        on_device = DeviceImages.of(images, context.device)
                        predictions = predict_set(model.predict, on_device, self.model.classes)
                    else:
                        predictions = Predictions.load(store.path(twin))
                    predictions.save(draft.path)
                    if role.startswith("test") and (pixels := images.images()).dtype == np.uint8:
                        save_pictures(draft.path, telling_pictures(pixels, predictions, ood=role != "test"))
                    spec = {"fit": self.model.fit, "params": self.model.params, "images": images.fingerprint}
                    draft.record.update(spec=spec | {"selection": selection})


@dataclass(frozen=True)
class Time:
    address: Address
    model: ModelSpec

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            draft.record.update(time_model(context.loader().model(self.model, "id-only"), self.model, context.device))
