"""A frozen text encoder. It is built from tensors alone, which hold its configuration and its tokenizer too."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bench.common.extras import hub_library

SETTINGS, TOKENIZER = "settings.json", "tokenizer.json"
POOLINGS: Mapping[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.amax(1),
    "mean": lambda states: states.mean(1),
    "mean_sqrt_len_tokens": lambda states: states.sum(1) / states.shape[1] ** 0.5,
    "lasttoken": lambda states: states[:, -1],
}
_TEXTS_AT_ONCE, _TOKENS_ON_CPU, _TOKENS_ON_GPU = 1 << 15, 1024, 16_384
# Few tokens are as long, so the rest of a text need not be tokenized.
_CHARACTERS_A_TOKEN = 32


@dataclass(frozen=True)
class Settings:
    config: Mapping[str, Any]
    most_tokens: int
    width: int
    pooling: Sequence[str] = ("mean",)
    unit_length: bool = False
    prompt: str = ""
    lower_case: bool = False
    unknown_token: int | None = None
    head: str = ""
    """A classifier's last layer. What it takes is the embedding."""
    outputs: Sequence[str] = ()

    @classmethod
    def of(cls, stored: Tensor) -> "Settings":
        return cls(**json.loads(stored.numpy().tobytes()))


@dataclass(frozen=True)
class Embedded:
    values: np.ndarray
    is_cut: np.ndarray
    is_unreadable: np.ndarray
    """Whether the tokenizer knows less than half of a text."""


class Encoder:
    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        library, self.settings, self.device = hub_library("transformers", "hf"), Settings.of(tensors[SETTINGS]), device
        self.tokenizer = hub_library("tokenizers", "hf").Tokenizer.from_buffer(tensors[TOKENIZER].numpy().tobytes())
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.settings.most_tokens)
        # A stored configuration must not be able to name code, or a kernel on the hub.
        config = {
            key: each for key, each in self.settings.config.items() if not key.endswith(("_map", "implementation"))
        }
        models = library.AutoModelForSequenceClassification if self.settings.head else library.AutoModel
        with torch.random.fork_rng([]):
            self.model = models.from_config(library.AutoConfig.for_model(**config)).float()
        self.model.load_state_dict({name: each for name, each in tensors.items() if name not in (SETTINGS, TOKENIZER)})
        self.model.to(device).eval().requires_grad_(False)

    def embed(self, texts: Sequence[str], on_done: Callable[[int], object] = lambda _: None) -> Embedded:
        """Equal texts are embedded once. Neither the order of the texts nor any padding has a part in the values."""
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        values, flags = np.empty((len(distinct), self.settings.width), "<f4"), np.zeros((2, len(distinct)), bool)
        on_done(len(texts) - len(distinct))
        for start in range(0, len(distinct), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            tokens, flags[0, part], flags[1, part] = zip(*self._tokens(distinct[part]), strict=True)
            for rows in self._batches(tokens):
                embedded = self.features(torch.tensor([tokens[row] for row in rows], device=self.device))[0]
                values[part][rows] = embedded.cpu().numpy()
                on_done(len(rows))
        places = {text: place for place, text in enumerate(distinct)}
        order = np.fromiter(map(places.__getitem__, texts), int, len(texts))
        return Embedded(values[order], *flags[:, order])

    @torch.no_grad()
    def features(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The embeddings of texts with equally many tokens, and a classifier's logits."""
        settings, given = self.settings, {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        if not settings.head:
            states = self.model(**given).last_hidden_state
            pooled = torch.cat([POOLINGS[name](states) for name in settings.pooling], 1)
            return normalize(pooled) if settings.unit_length else pooled, None
        taken: list[Tensor] = []
        with self.model.get_submodule(settings.head).register_forward_pre_hook(lambda _, x: taken.append(x[0])):
            logits = self.model(**given).logits
        # A decoder classifies by its last token.
        return taken[-1] if taken[-1].ndim == 2 else taken[-1][:, -1], logits

    def _tokens(self, texts: Sequence[str]) -> Iterator[tuple[list[int], bool, bool]]:
        settings, longest = self.settings, _CHARACTERS_A_TOKEN * self.settings.most_tokens
        plain = (settings.prompt + unicodedata.normalize("NFC", text.strip()[:longest]) for text in texts)
        # Half of a surrogate pair, as JSON may hold one, is no character.
        plain = (text.encode(errors="replace").decode().replace("\r\n", "\n") for text in plain)
        encoded = self.tokenizer.encode_batch([text.lower() if settings.lower_case else text for text in plain])
        for text, each in zip(texts, encoded, strict=True):
            known = sum(
                not special and token != settings.unknown_token
                for token, special in zip(each.ids, each.special_tokens_mask, strict=True)
            )
            is_unreadable = 2 * known < max(1, each.special_tokens_mask.count(0))
            yield each.ids or [0], bool(each.overflowing) or len(text) > longest, is_unreadable

    def _batches(self, tokens: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Each has texts of one length, so nothing is spent on padding."""
        most = _TOKENS_ON_CPU if self.device.type == "cpu" else _TOKENS_ON_GPU
        lengths = list(map(len, tokens))
        for length, same in groupby(sorted(range(len(tokens)), key=lengths.__getitem__), lengths.__getitem__):
            rows, size = list(same), max(1, most // length)
            yield from (rows[start : start + size] for start in range(0, len(rows), size))
