"""A number for each sample, which equal samples share. It shows leaks between sets, and data that has changed."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor
from torch.utils._pytree import tree_leaves

from bench.live.inputs import Inputs, as_numpy, size_of


def hashes_of(inputs: Inputs, features: np.ndarray) -> np.ndarray:
    """The features stand in for any input that cannot be read."""
    count, total = len(features), np.zeros(len(features), np.uint64)
    mask = dict(zip(inputs.layout.parts, inputs.values, strict=True)).get("attention_mask")
    for leaf in tree_leaves(inputs.values, is_leaf=lambda each: _is_texts(each, count)):
        if isinstance(leaf, pd.DataFrame | pd.Series) or _is_texts(leaf, count):
            own = _of_table(pd.DataFrame(leaf))
        elif sparse.issparse(leaf):
            own = _of_sparse(leaf.tocsr())
        elif isinstance(leaf, Tensor | np.ndarray) and size_of(leaf) == count and not getattr(leaf, "is_sparse", False):
            values = _unpadded(as_numpy(leaf), mask).reshape(count, -1)
            own = _of_numbers(values) if values.dtype.kind in "biuf" else _of_table(pd.DataFrame(values))
        else:
            own = _of_numbers(features)
        total = total * np.uint64(0x9E3779B97F4A7C15) + own
    return total


def _is_texts(value: object, count: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == count and isinstance(value[0], str)


def _unpadded(tokens: np.ndarray, mask: Any) -> np.ndarray:
    """With zeros after the tokens, whichever side and number the padding had."""
    if tokens.ndim != 2 or getattr(mask, "shape", None) != tokens.shape:
        return tokens
    is_padding = as_numpy(mask) == 0
    return np.take_along_axis(np.where(is_padding, 0, tokens), is_padding.argsort(1, kind="stable"), 1)


def _of_table(table: pd.DataFrame) -> np.ndarray:
    try:
        return pd.util.hash_pandas_object(table, index=False).to_numpy()
    except TypeError:
        return _of_table(table.astype(str))


def _of_numbers(values: np.ndarray) -> np.ndarray:
    """An exact sum with random weights, many times faster than a checksum. Padding with zeros leaves it as it is."""
    return np.einsum("ij,j->i", _words(values), _weights(values.shape[1]), dtype=np.uint64, casting="unsafe")


def _of_sparse(rows: Any) -> np.ndarray:
    terms = _words(rows.data).astype(np.uint64) * _weights(rows.shape[1])[rows.indices]
    return np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[rows.indptr])


def _words(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32, copy=False).view(np.uint32) if values.dtype.kind == "f" else values


@lru_cache(maxsize=4)
def _weights(width: int) -> np.ndarray:
    return np.random.RandomState(0).randint(2**64, size=width, dtype=np.uint64) | np.uint64(1)
