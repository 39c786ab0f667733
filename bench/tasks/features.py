"""The tasks that store given weights, and a network's features of an image set."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from safetensors.torch import save_file
from torch import Tensor, nn

from bench.common.errors import BenchError
from bench.core.roles import Selection
from bench.data.sets import write_images
from bench.nets.architectures import Architecture, Weights
from bench.nets.parts import Body
from bench.store.folder import Address, Draft, Store
from bench.tasks.context import AnySet, Context
from bench.tasks.loader import HEAD_FILE, PRETRAINED_FILE, tensor_file
from bench.training.devices import offload
from bench.training.images import Batches, encode
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.state import snapshot


@dataclass(frozen=True)
class Fetch:
    """Keeps the weights in the run folder, so that no later job, export or cluster node needs their source."""

    encoder: EncoderSpec
    keeps_head: bool

    def run(self, context: Context) -> None:
        encoder = self.encoder
        architecture = Architecture(encoder.backbone, encoder.definition)
        with context.writing(encoder.weights) as draft:
            _save_given(draft, encoder, *architecture.load(encoder.shape[1], None, None, keeps_head=self.keeps_head))


@dataclass(frozen=True)
class Import:
    """The same for a user's file or folder. The command does it before any job starts, since a node lacks the file."""

    encoder: EncoderSpec
    keeps_head: bool
    architecture: Architecture
    weights: Weights

    def save(self, store: Store) -> None:
        if store.is_intact(address := self.encoder.weights):
            return
        if store.path(address).exists():
            store.set_aside(address)
        size, weights = self.encoder.shape[1], self.weights
        parts = self.architecture.load(size, weights.file, None, weights.key, keeps_head=self.keeps_head)
        with store.writing(address) as draft:
            _save_given(draft, self.encoder, *parts)

    def run(self, context: Context) -> None:
        self.save(context.store)


def _save_given(draft: Draft, encoder: EncoderSpec, body: Body, head: nn.Module | None) -> None:
    # A download is planned with random weights in its place.
    if encoder.cut and (body.cut.layer, body.cut.affine) != (encoder.cut.layer, encoder.cut.affine):
        raise BenchError(
            f"the head of {encoder.backbone} does not give its logits under the published weights. Download them, and "
            "give the file with --weights."
        )
    save_file(snapshot(body.state_dict()), draft.path / PRETRAINED_FILE)
    if head:
        save_file(snapshot(head.state_dict()), draft.path / HEAD_FILE)
    draft.record.update(spec={"backbone": encoder.backbone})


@dataclass(frozen=True)
class Encode:
    """The features of a given network."""

    address: Address
    encoder: EncoderSpec
    images: AnySet

    def run(self, context: Context) -> None:
        with context.writing(self.address) as draft:
            body = context.loader().encoder(self.encoder)
            if context.accelerator:
                offload(body, context.accelerator)
            _write_features(draft.path, context.images(self.images), partial(encode, body))
            draft.record.update(spec={"weights": self.encoder.weights, "images": self.images.fingerprint})


@dataclass(frozen=True)
class StoreFeatures:
    """The features of a trained network, under each selection."""

    addresses: Mapping[Selection, Address]
    model: ModelSpec
    images: AnySet

    def run(self, context: Context) -> None:
        store, made = context.store, dict[str, Address]()
        for selection, address in self.addresses.items():
            same = made.setdefault(store.record(self.model.fit)["files"][tensor_file(selection)], address)
            if store.has(address):
                continue
            with context.writing(address) as draft:
                if same == address:
                    (net,) = context.loader().model(self.model, selection).nets
                    _write_features(draft.path, context.images(self.images), partial(encode, net.features))
                for file in store.path(same).glob("*.npy") if same != address else ():
                    shutil.copyfile(file, draft.path / file.name)
                draft.record.update(spec={"fit": self.model.fit, "images": self.images.fingerprint})


def _write_features(folder: Path, images: Batches, features: Callable[[Tensor], Tensor]) -> None:
    batches = (values.cpu().numpy() for values, _ in images.stream(features))
    first = next(batches)
    write_images(folder, chain([first], batches), (len(images), 1, 1, first.shape[1]), "<f4")
    np.save(folder / "labels.npy", images.labels.cpu().numpy())
