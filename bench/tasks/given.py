"""The tasks that store what was trained elsewhere: its weights, and the whole model as the fit of every selection."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.core.roles import Selection
from bench.data.info import DataInfo
from bench.nets.architectures import Architecture, Weights
from bench.store.folder import Address, Store
from bench.tasks.context import Context
from bench.tasks.loader import HEAD_FILE, PRETRAINED_FILE, tensor_file
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.state import flattened, snapshot


@dataclass(frozen=True)
class StoreWeights:
    """Keeps given weights in the run folder, so that no later job, export or other machine needs their source."""

    encoder: EncoderSpec
    keeps_head: bool
    architecture: Architecture
    weights: Weights

    @property
    def is_local(self) -> bool:
        """If so, the command calls `save` before any job starts, since a job may run where the user's file is not."""
        return bool(self.weights.file or self.architecture.folder)

    def run(self, context: Context) -> None:
        self.save(context.store)

    def save(self, store: Store) -> None:
        encoder, weights = self.encoder, self.weights
        if store.is_intact(encoder.weights):
            return
        if store.exists(encoder.weights):
            store.set_aside(encoder.weights)
        body, head = self.architecture.load(
            encoder.shape[1], weights.file, None, weights.key, keeps_head=self.keeps_head
        )
        # A download is planned with random weights in its place.
        if encoder.cut and (body.cut.layer, body.cut.affine) != (encoder.cut.layer, encoder.cut.affine):
            raise BenchError(
                f"the head of {encoder.backbone} does not give its logits under the published weights. Download them, "
                "and give the file with --weights."
            )
        with store.writing(encoder.weights) as draft:
            draft.save_tensors(PRETRAINED_FILE, snapshot(body.state_dict()))
            if head:
                draft.save_tensors(HEAD_FILE, snapshot(head.state_dict()))
            draft.record.update(spec={"backbone": encoder.backbone})


@dataclass(frozen=True)
class Adopt:
    """A network with its own head."""

    model: ModelSpec
    selections: tuple[Selection, ...]
    weights: Address
    outputs: Sequence[int] | None = None
    """The head's output for each class, unless they are in that order already."""

    def run(self, context: Context) -> None:
        body, head = (context.store.tensors(self.weights, name) for name in (PRETRAINED_FILE, HEAD_FILE))
        # Those of a `Head`'s own layer are under `layer`, and need not have a row for each class.
        head |= {name: each[list(self.outputs)] for name, each in head.items() if self.outputs and "." not in name}
        tensors = flattened({"body": body, "head": head}, ".")
        _store_fit(context, self.model, self.selections, tensors)


@dataclass(frozen=True)
class AdoptLogits:
    """A model that is known only by the logits that come with each sample. A linear head reads them."""

    model: ModelSpec
    selections: tuple[Selection, ...]
    data: DataInfo

    def run(self, context: Context) -> None:
        weight, bias = map(torch.from_numpy, self.data.kind.logit_head(self.data.class_names))
        _store_fit(context, self.model, self.selections, {"head.weight": weight, "head.bias": bias})


def _store_fit(
    context: Context, model: ModelSpec, selections: Sequence[Selection], tensors: Mapping[str, Tensor]
) -> None:
    with context.writing(model.fit) as draft:
        for selection in selections:
            draft.save_tensors(tensor_file(selection), tensors)
        draft.record.update(spec=asdict(model), history=[], chosen={})
