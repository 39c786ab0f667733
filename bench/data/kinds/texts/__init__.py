"""Texts. A frozen encoder embeds each once, and a set stores the embeddings as N×1×1×D float32 values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data.kinds import InputKind, Sample
from bench.data.own.listing import OwnData, Reader
from bench.data.own.roles import ColumnRoles
from bench.data.resizing import Resize
from bench.data.sets import SetCache, Shape

if TYPE_CHECKING:
    import torch
    from torch import Tensor


@dataclass(frozen=True)
class TextKind(InputKind):
    encoder: str
    most_tokens: int
    scale: float
    """Embeddings are divided by this one factor, which keeps their angles and relative lengths."""
    column: str = "text"
    outputs: Sequence[str] = ()
    """Where the encoder is a classifier that is used as it is, the class of each of its outputs."""
    head: Any = field(default=None, repr=False, compare=False)
    """That classifier's last weight and bias. A run stores them as a fit, so they are no part of the JSON."""
    roles: ColumnRoles = field(default_factory=ColumnRoles, kw_only=True)

    name, noun = "texts", "text"
    option = "texts"
    help = "A table of texts and their labels."
    other_options = ("test",)
    grid, default_encoder = "text", "hf/sentence-transformers/all-MiniLM-L6-v2"
    equal_samples_are_copies = True
    # Noise on an embedding is like no text.
    about_outliers = ""

    @classmethod
    def reader(cls, own: OwnData, resize: Resize, cache: SetCache) -> Reader[InputKind]:
        from bench.data.kinds.texts.reader import TextReader

        return TextReader(own, cache)

    def titled(self, name: str) -> str:
        return f"{name} ({self.encoder.rpartition('/')[2]})"

    @property
    def recipe(self) -> Mapping[str, object]:
        return {"lr": 3e-3, "schedule": "cosine", "weight_decay": 2e-3}

    def describe(self, shape: Shape) -> str:
        return f"texts, embedded in {shape[0]:,} values by {self.encoder}"

    @property
    def logit_classes(self) -> Sequence[str]:
        return self.outputs

    def logit_head(self, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        (weight, bias), order = self.head, [self.outputs.index(name) for name in classes]
        return weight[order] * np.float32(self.scale), bias[order]

    def ready(self, tensors: Mapping[str, "Tensor"], device: "torch.device") -> Callable[..., Iterator[Sample]]:
        from bench.data.kinds.texts.encoder import Encoder
        from bench.data.kinds.texts.new_samples import texts_in

        return partial(texts_in, kind=self, encoder=Encoder(tensors, device))

    def from_graph_input(self, x: "Tensor") -> "Tensor":
        return x[:, :, None, None] / self.scale

    def to_graph_input(self, batch: "Tensor") -> "Tensor":
        return batch.flatten(1) * self.scale

    def card(self, shape: Shape) -> tuple[list[str], str]:
        paragraphs = [
            f"The model takes raw text: a table with the column {self.column}, a .txt file with a text on each line, "
            f"or strings in Python. It reads the first {self.most_tokens:,} tokens, and calls an empty text unknown.",
            f"Its weights include those of the encoder {self.encoder}, whose own licence applies. Loading them takes "
            "the extra hf, and no connection.",
        ]
        return paragraphs, f"`x` (float32, N×{shape[0]}), which is their embeddings; the encoder is not in the graph"

    def to_json(self) -> dict[str, Any]:
        return {name: each for name, each in super().to_json().items() if name != "head"}

    def check(self, shape: Shape) -> None:
        if not self.scale > 0:
            raise ValueError("`preprocessing` must have a positive `scale`")
