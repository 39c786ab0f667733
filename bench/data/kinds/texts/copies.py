"""Finds the texts that are near-copies: equal but for case and punctuation, or sharing most of their wording.

Candidates come from MinHash over runs of five characters (Broder, 1997), and each is then compared exactly.
"""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from bench.data.own.neighbours import components

_LEAST_SHARED, _BANDS, _HASHES = 0.8, 8, 6
_CHARACTERS, _TEXTS_AT_ONCE, _PRIME = 1000, 4096, 2**31 - 1


def among_texts(texts: Sequence[str]) -> np.ndarray:
    """A number for each text, which it shares with its copies."""
    numbers: dict[str, int] = {}
    same = np.array([numbers.setdefault(_plain(text), len(numbers)) for text in texts])
    distinct, runs = list(numbers), HashingVectorizer(analyzer=_runs_at_ends, n_features=_PRIME, binary=True, norm=None)
    factors = np.random.RandomState(0).randint(1, 2**62, (_BANDS, _HASHES), np.uint64) * np.uint64(2) + np.uint64(1)
    keys = np.zeros((_BANDS, len(distinct)), np.uint64)
    for start in range(0, len(distinct), _TEXTS_AT_ONCE):
        part = runs.transform(distinct[start : start + _TEXTS_AT_ONCE])
        indices = part.indices.astype(np.uint64)
        for band, own in enumerate(factors):
            keys[band, start : start + _TEXTS_AT_ONCE] = sum(
                np.minimum.reduceat(indices * each, part.indptr[:-1]) for each in own
            )
    pairs = set[tuple[int, int]]()
    for key in keys:
        order = np.argsort(key, kind="stable")
        (places,) = np.nonzero(key[order[1:]] == key[order[:-1]])
        pairs.update(zip(order[places].tolist(), order[places + 1].tolist(), strict=True))
    links = np.array([each for each in pairs if _shared(*(distinct[at] for at in each)) >= _LEAST_SHARED], int)
    return components(len(distinct), [list(links.reshape(-1, 2).T)])[same]


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[!-/:-@\[-`{-~’“”…。、]", " ", text.casefold()).split()) or text


def _runs(text: str) -> list[str]:
    return [text[at : at + 5] for at in range(max(1, len(text) - 4))]


def _runs_at_ends(text: str) -> list[str]:
    return _runs(text if len(text) <= _CHARACTERS else text[: _CHARACTERS // 2] + text[-_CHARACTERS // 2 :])


def _shared(one: str, other: str) -> float:
    """The Jaccard index of all their runs."""
    first, second = set(_runs(one)), set(_runs(other))
    return len(first & second) / len(first | second)
