"""A row fitted in this process on the toy pair, for the checks to examine. No test image is used."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import torch
from safetensors.torch import load, save

from bench.common.hashing import derive_seed
from bench.core.derived import Basis, Derived, FitData
from bench.core.method import Batch, Method
from bench.core.network import Network
from bench.core.parameters import instantiate
from bench.core.plugin import Parameterised
from bench.core.roles import Role
from bench.data.pairs import PairData
from bench.planning.trees import RowTree
from bench.plugins.loading import classes_in
from bench.training import ood
from bench.training.augment import Augmenter
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.models import DerivedModel, Model, TrainedModel, assemble, build_net, derive_state
from bench.training.spec import ModelSpec
from bench.training.state import Checkpoint, State, snapshot
from bench.training.trainer import Trainer

EPOCHS = 10
CPU = torch.device("cpu")


class ToyFit:
    def __init__(
        self,
        tree: RowTree,
        data: PairData,
        member: int = 0,
        device: torch.device = CPU,
        made: dict[tuple[str, int], "ToyFit"] | None = None,
    ) -> None:
        """`made` has the ancestors by row and member, so that each is fitted once."""
        self.tree, self.data, self.info, self.device = tree, data, data.info, device
        self.epochs, self.seeds = EPOCHS if device == CPU else 1, partial(derive_seed, 0, member)
        roles = Role.TRAIN, Role.VAL, Role.TRAIN_OOD, Role.VAL_OOD
        self.train, self.val, self.train_ood, self.val_ood = (DeviceSamples.of(data.sets[r], device) for r in roles)
        made = {} if made is None else made
        self.parents = [
            made.setdefault((parent.row.name, number), ToyFit(parent, data, number, device, made))
            for parent, number in zip(tree.parents, tree.members(member), strict=True)
        ]
        network, info = tree.row.architecture, self.info
        self.spec = ModelSpec(
            tree.row.name, "", {}, network.name, info.shape, info.classes, "", definition=network.definition
        )

    def network(self, _name: str, _code: str) -> Network:
        found = self.tree.row.architecture.network()
        assert found is not None
        return found

    @cached_property
    def model(self) -> Model:
        return self.fit(self.epochs)

    def fit(self, epochs: int) -> Model:
        """A derived row always reuses its parents' fully trained `model`."""
        method = self.tree.row.method
        if isinstance(method, Method):
            return self.train_with(method, epochs)
        assert isinstance(method, Derived)
        basis = Basis([parent.model for parent in self.parents], self.info.classes)
        state = derive_state(method, basis, FitData(self.train, self.val, self.val_ood, self.train_ood), self.seeds)
        return DerivedModel(method, replace(basis, state={k: v.to(self.device) for k, v in state.items()}))

    def train_with(self, method: Parameterised, epochs: int, checkpoint: Checkpoint | None = None) -> Model:
        assert isinstance(method, Method)
        # The available images replace a GAN's or procedural ones, which would take too long.
        outliers = None if method.ood == "none" else ood.stored(self.train_ood)
        recipe, data = replace(self.tree.row.recipe, epochs=epochs), TrainingData(self.train, None, None)
        build = partial(build_net, self.spec, self.network)
        augmentation = self.tree.row.augmentation
        pictures = ood.stored(self.train_ood) if augmentation and augmentation.source != "none" else None
        augmenter = Augmenter(augmentation.plugin, pictures) if augmentation else None
        trainer = Trainer.for_new_net(method, build, recipe, data, outliers, self.seeds, augmenter=augmenter)
        trainer.fit(checkpoint=checkpoint)
        return TrainedModel(method, trainer.net.eval().requires_grad_(False))

    def fresh_method(self) -> Parameterised:
        """As a new process gets it, from the plugin's file run anew."""
        row = self.tree.row
        plugins = [each for each in classes_in(row.found.file, anew=True) if issubclass(each, Parameterised)]
        return instantiate(next(each for each in plugins if each.__name__ == row.found.plugin.__name__), row.params)

    def batch(self) -> Batch:
        x, x_ood = (each.take(each.shuffled(0)[:64]) for each in (self.train, self.train_ood))
        rows = self.train.shuffled(0)[:64]
        return Batch(x, self.train.labels[rows], x_ood, EPOCHS, train_size=len(self.train), index=rows)

    def reloaded(self) -> Model:
        """The model as a later job gets it: the plugin's file run anew, and only the stored tensors."""
        model, method = self.model, self.fresh_method()
        if isinstance(model, DerivedModel):
            assert isinstance(method, Derived)
            parents = [parent.reloaded() for parent in self.parents]
            return DerivedModel(method, Basis(parents, self.info.classes, load(save(dict(model.basis.state)))))
        assert isinstance(method, Method)
        tensors = load(save(snapshot(model.net.state_dict())))
        return assemble(self.spec, lambda _: method, self.network, lambda _: tensors, CPU)


class FirstEpoch:
    """A checkpoint that keeps the state after the first epoch, so that a second fit resumes from there."""

    state: State | None = None

    def read(self) -> State | None:
        return self.state

    def offer(self, state: Callable[[], State]) -> None:
        self.state = self.state or copy.deepcopy(state())
