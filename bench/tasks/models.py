"""The tasks that fit and evaluate a model. Those that fit are given no test set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from bench.common import limits
from bench.common.hashing import derive_seed
from bench.core.backbone import Backbone
from bench.core.derived import Derived, FitData
from bench.core.method import Method
from bench.core.predictions import Predictions
from bench.core.roles import Role, Selection
from bench.data.kinds import kind_named
from bench.data.sets import AnySet, SampleSet, SetPart, array_digest
from bench.store.arrays import PICTURES, pictures_of, save_pictures, save_predictions
from bench.store.folder import Address, Draft
from bench.tasks.context import Context
from bench.tasks.loader import tensor_file
from bench.tasks.outliers import Outliers
from bench.training.augment import Augmenter
from bench.training.batches import Batches, TrainingData, to_pixels
from bench.training.models import DerivedModel, Model, derive_state
from bench.training.ood import OodSource
from bench.training.predict import predict_set, prediction_batch, prediction_seed, sample_seed
from bench.training.recipe import Recipe
from bench.training.seeding import seed_everything
from bench.training.spec import AugmentationSpec, ModelSpec
from bench.training.stored_features import use_stored_features
from bench.training.trainer import Trained, Trainer

_MOST_REPEATS = 256
_TOO_FLEXIBLE = "It fits too many values on the validation set to be judged by it, so other rows are recommended first."
Features = Mapping[Selection, Mapping[Role, Address]]
"""Where the features of a model's only network are stored, if they are."""


FIT_ROLES = (Role.TRAIN, Role.VAL, Role.VAL_OOD)


def _training_data(context: Context, sets: Mapping[Role, AnySet], features: Mapping[Role, Address]) -> TrainingData:
    batches = {role: context.batches(each, features.get(role)) for role, each in sets.items()}
    return TrainingData(batches[Role.TRAIN], batches.get(Role.VAL), batches.get(Role.VAL_OOD))


@dataclass(frozen=True)
class Train:
    model: ModelSpec
    recipe: Recipe
    sets: Mapping[Role, AnySet]
    outliers: Outliers | None
    seed: int
    member: int
    selections: tuple[Selection, ...]
    start: Address | None = None
    """The pretrained weights to fine-tune."""
    augmentation: AugmentationSpec | None = None
    pictures: Outliers | None = None
    """Those that the augmentation mixes in."""

    def run(self, context: Context) -> None:
        with context.resuming(self.model.fit) as (draft, checkpoint):
            trainer = self.trainer(context, *self.inputs(context))
            self.save(trainer, trainer.fit(context.on_epoch, checkpoint), draft)

    def inputs(self, context: Context) -> tuple[TrainingData, OodSource | None]:
        sets = {role: each for role, each in self.sets.items() if each.count}
        return _training_data(context, sets, {}), self.outliers.source(context) if self.outliers else None

    def trainer(self, context: Context, data: TrainingData, outliers: OodSource | None) -> Trainer:
        loader, seeds = context.loader(), partial(derive_seed, self.seed, self.member)
        method, build = loader.method(self.model), loader.builder(self.model, self.start)
        assert isinstance(method, Method)
        pictures = self.pictures.source(context) if self.pictures else None
        augmenter = Augmenter(loader.augmentation(self.augmentation), pictures) if self.augmentation else None
        return Trainer.for_new_net(
            method, build, self.recipe, data, outliers, seeds, context.accelerator, self.selections, augmenter
        )

    def save(self, trainer: Trainer, trained: Trained, draft: Draft) -> None:
        if trainer.ood and kind_named(self.model.kind).has_pixels:
            pictures = next(trainer.ood([PICTURES], trainer.seeds("pictures")))
            save_pictures(draft, {"outliers": to_pixels(pictures)})
        for selection, weights in trained.weights.items():
            draft.save_tensors(tensor_file(selection), weights)
        spec = asdict(self.model) | {"recipe": asdict(self.recipe), "seed": self.seed, "member": self.member}
        spec |= {"augmentation": asdict(self.augmentation)} if self.augmentation else {}
        draft.record.update(spec=spec, history=trained.history, chosen=trained.chosen)
        if trainer.method.keeps_last_epoch:
            draft.record["notes"] = ["It keeps its last epoch."]


@dataclass(frozen=True)
class Derive:
    model: ModelSpec
    sets: Mapping[Role, AnySet]
    selections: tuple[Selection, ...]
    seed: int
    member: int
    features: Features
    outliers: AnySet | None = None

    def run(self, context: Context) -> None:
        loader, seeds = context.loader(), partial(derive_seed, self.seed, self.member)
        method, notes, warnings = loader.method(self.model), set[str](), set[str]()
        assert isinstance(method, Derived)
        optimism = 0.0
        with context.writing(self.model.fit) as draft:
            made: dict[tuple[str, ...], str] = {}
            for selection in self.selections:
                file, parents = tensor_file(selection), _weights(context, self.model.parents, selection)
                if parents in made:
                    draft.duplicate(made[parents], file)
                    continue
                basis = loader.basis(self.model, selection)
                data = _training_data(context, self.sets, self.features.get(selection, {}))
                use_features(basis.nets, self.model, self.features)
                val_ood = data.val_ood if selection == Selection.PAPER else None
                outliers = context.batches(self.outliers) if self.outliers else None
                allowed = _WatchedData(data.train, data.train if data.val is None else data.val, val_ood, outliers)
                draft.save_tensors(file, state := derive_state(method, basis, allowed, seeds))
                optimism = max(optimism, _optimism(method, state, len(allowed.val.labels)))
                notes |= basis.notes
                warnings |= basis.warnings
                if not allowed.read_val_ood:
                    made[parents] = file
            spec = asdict(self.model) | {"seed": self.seed, "member": self.member}
            notes |= {*self._notes_on_sets(method), *(f"Warning: {each}" for each in warnings)}
            notes |= {_TOO_FLEXIBLE} if optimism > limits.OPTIMISM else set()
            draft.record.update(spec=spec, history=[], chosen={}, notes=sorted(notes), optimism=optimism)
            for warning in sorted(warnings):
                context.warn(warning)

    def _notes_on_sets(self, method: Derived) -> Iterator[str]:
        train, val = self.sets[Role.TRAIN], self.sets.get(Role.VAL, self.sets[Role.TRAIN])
        if isinstance(train, SetPart):
            yield f"It is fitted on {train.count:,} of the {train.whole.count:,} training samples."
        if method.needs_unseen_val:
            rest = " Its parent was fitted with the other half." if isinstance(val, SetPart) else ""
            noun = kind_named(self.model.input.kind).noun
            yield f"It is calibrated on {val.count:,} validation {noun}s that chose nothing else.{rest}"


def _optimism(method: Derived, state: Mapping[str, Tensor], count: int) -> float:
    """By how much its NLL on the validation set is too low, if it has fitted its probabilities there (Akaike, 1974)."""
    is_calibrator = type(method).head is not Derived.head and not method.reads_train
    return sum(int(each.count_nonzero()) for each in state.values()) / max(1, count) if is_calibrator else 0.0


class _WatchedData(FitData):
    """On the same weights, selections differ only in `val_ood`, so a method that ignores it is derived once."""

    read_val_ood = False

    def __getattribute__(self, name: str) -> Any:
        if name == "val_ood":
            object.__setattr__(self, "read_val_ood", True)
        return super().__getattribute__(name)


@dataclass(frozen=True)
class Evaluate:
    """Makes those of a model's evaluations that are missing."""

    model: ModelSpec
    sets: Mapping[Role, SampleSet]
    inputs: Mapping[Role, AnySet]
    """The same sets, or a frozen backbone's features of them."""
    addresses: Mapping[Selection, Mapping[Role, Address]]
    seed: int
    features: Features

    def run(self, context: Context) -> None:
        # Two selections often choose the same epoch, and then their predictions are the same too.
        first: dict[tuple[str, ...], Selection] = {}
        for selection, by_role in self.addresses.items():
            same = first.setdefault(_weights(context, [self.model], selection), selection)
            model = context.loader().model(self.model, selection) if same == selection else None
            use_features(model.nets if model else [], self.model, self.features)
            for role, address in by_role.items():
                if context.store.has(address):
                    continue
                with context.writing(address) as draft:
                    if model:
                        inputs = context.batches(self.inputs[role], self.features.get(selection, {}).get(role))
                        self._predict(model, inputs, role, draft)
                    else:
                        draft.record["notes"] = context.store.record(self.addresses[same][role]).get("notes", [])
                        context.store.copy(self.addresses[same][role], draft)
                    spec = {"fit": self.model.fit, "params": self.model.params, "images": self.sets[role].fingerprint}
                    draft.record.update(spec=spec | {"selection": selection})

    def _predict(self, model: Model, inputs: Batches, role: Role, draft: Draft) -> None:
        # A set has the same labels in a file and in a loader, and so gets the same draws from both.
        seed_everything(prediction_seed(self.seed, array_digest(self.sets[role].labels())))
        predictions = predict_set(
            model.predict, inputs, self.model.classes, prediction_batch(self.model, inputs.device)
        )
        samples, kind = self.sets[role], kind_named(self.sets[role].kind)
        can_repeat = not (kind.equal_samples_are_copies or samples.is_live)
        if model.stochastic and Role.CALIBRATION in self.sets and can_repeat:
            self._answer_repeats_as_shipped(model, inputs, role, predictions)
        save_predictions(draft, replace(predictions, **samples.extras()))
        if not samples.is_live and (pictures := pictures_of(predictions, samples, role)):
            save_pictures(draft, pictures)
        draft.record["notes"] = sorted(model.basis.notes) if isinstance(model, DerivedModel) else []

    def _answer_repeats_as_shipped(self, model: Model, inputs: Batches, role: Role, made: Predictions) -> None:
        """An export gives equal samples one and the same random answer, so a common row's luck never averages out."""
        _, first, same, counts = np.unique(self.sets[role].hashes(), True, True, True)
        seed, values = prediction_seed(self.seed, self.sets[Role.TEST].fingerprint), self.sets[role].samples()
        for number in (each for each in np.argsort(-counts, kind="stable")[:_MOST_REPEATS] if counts[each] > 1):
            seed_everything(sample_seed(seed, values[first[number]]))
            one = predict_set(model.predict, inputs.subset(first[number : number + 1]), self.model.classes)
            for name, each in vars(one).items():
                if name != "labels" and each is not None:
                    getattr(made, name)[same == number] = each


def _weights(context: Context, models: Sequence[ModelSpec], selection: Selection) -> tuple[str, ...]:
    """The checksums of all their tensors."""
    fits = (each.fit for model in models for each in model.lineage())
    return tuple(context.store.record(fit)["files"][tensor_file(selection)] for fit in fits)


def use_features(nets: Sequence[Backbone], model: ModelSpec, features: Features) -> None:
    for net in set(nets) if features or model.is_deep else ():
        use_stored_features(net, fast=model.is_deep)
