"""The tasks that store a model which was trained elsewhere as the fit of every selection."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from bench.core.roles import Selection
from bench.data.vectors import Vectors
from bench.store.folder import Address
from bench.tasks.context import Context
from bench.tasks.loader import HEAD_FILE, PRETRAINED_FILE, tensor_file
from bench.training.spec import ModelSpec
from bench.training.tensor_groups import flattened


@dataclass(frozen=True)
class Adopt:
    """A network with its own head."""

    model: ModelSpec
    weights: Address
    selections: tuple[Selection, ...]
    outputs: Sequence[int] | None = None
    """The head's output for each class, unless they are in that order already."""

    def run(self, context: Context) -> None:
        folder = context.store.path(self.weights)
        head = load_file(folder / HEAD_FILE)
        # Those of a `Head`'s own layer are under `layer`, and need not have a row for each class.
        head |= {name: each[list(self.outputs)] for name, each in head.items() if self.outputs and "." not in name}
        tensors = flattened({"body": load_file(folder / PRETRAINED_FILE), "head": head}, ".")
        _store(context, self.model, self.selections, tensors, [], weights=self.weights)


@dataclass(frozen=True)
class AdoptLogits:
    """A model that is known only by its logits: a linear head picks their columns, and undoes the standardising."""

    model: ModelSpec
    vectors: Vectors
    classes: Sequence[str]
    selections: tuple[Selection, ...]

    def run(self, context: Context) -> None:
        vectors, weight = self.vectors, torch.zeros(len(self.classes), len(self.vectors.columns))
        if len(vectors.logits) == 1:
            # As with a network's single logit, z becomes z/2 for its class and −z/2 for the other.
            columns, factors = (
                [-1, -1],
                torch.tensor([0.5 if name in vectors.logits else -0.5 for name in self.classes]),
            )
        else:
            columns, factors = (
                [vectors.logits.index(name) - len(vectors.logits) for name in self.classes],
                torch.ones(()),
            )
        weight[range(len(columns)), columns] = factors * torch.tensor(vectors.std)[columns]
        tensors = {"head.weight": weight, "head.bias": factors * torch.tensor(vectors.mean)[columns]}
        _store(context, self.model, self.selections, tensors, [])


def _store(
    context: Context,
    model: ModelSpec,
    selections: Sequence[Selection],
    tensors: Mapping[str, Tensor],
    notes: Sequence[str],
    **spec: str,
) -> None:
    with context.writing(model.fit) as draft:
        for selection in selections:
            save_file(dict(tensors), draft.path / tensor_file(selection))
        draft.record.update(spec=asdict(model) | spec, history=[], chosen={}, notes=notes)
