"""Takes a user's batch apart into what the model is called with, the labels, and the samples' names."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from bench.common.errors import BenchError
from bench.common.words import listed
from bench.data.kinds.in_memory import Layout

LABEL_KEYS = ("labels", "label", "y", "targets", "target")
ID_KEYS = ("id", "ids", "idx", "index", "file", "path")
GROUP_KEYS = ("group", "groups")
Parts = dict[int | str, Any]
"""A batch's members, by their key or their place."""


@dataclass(frozen=True)
class Inputs:
    """The parts of a batch that a model takes, in the order of `layout.parts`."""

    layout: Layout
    values: list[Any]
    count: int = 0
    """The number of samples, if the labels have shown it."""

    def __len__(self) -> int:
        return self.count or size_of(tree_leaves(self.values)[0]) or 0

    def __getitem__(self, rows: Any) -> "Inputs":
        """Whatever has a row for each sample is cut."""
        count, chosen = len(self), np.arange(len(self))[rows]

        def has_rows(value: object) -> bool:
            is_texts = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], str)
            return (is_array(value) or is_texts) and size_of(value) == count

        cut = tree_map(lambda each: rows_of(each, chosen) if has_rows(each) else each, self.values, is_leaf=has_rows)
        return Inputs(self.layout, cut, len(chosen))

    def mapped(self, change: Callable[[Any], Any]) -> "Inputs":
        return Inputs(self.layout, tree_map(change, self.values), self.count)

    def passed_to(self, function: Callable[..., Any]) -> Any:
        args, named = self.values[: len(self.layout.args)], self.values[len(self.layout.args) :]
        keywords = dict(zip(self.layout.keywords, named, strict=True))
        if self.layout.packing == "dict":
            return function(keywords)
        return function(*args[0]) if self.layout.packing == "spread" else function(*args, **keywords)

    @property
    def tensor(self) -> Tensor | None:
        """The only input, if it is a tensor of floats."""
        (only, *others) = self.values
        is_dense = isinstance(only, Tensor) and only.is_floating_point() and only.layout == torch.strided
        return only if is_dense and not others else None


def parts_of(batch: Any) -> Parts:
    if isinstance(batch, Mapping):
        return dict(batch)
    if not isinstance(batch, list | tuple) or not batch or isinstance(batch[0], str | int | float):
        return {0: batch}
    if isinstance(batch[0], Mapping):
        return {**batch[0], **dict(zip([LABEL_KEYS[0]], batch[1:], strict=False))}
    return dict(enumerate(batch))


def layouts_for(parts: Parts, function: Callable[..., Any], name: str) -> Iterator[Layout]:
    """The ways in which the model may take a labelled batch, from the likeliest."""
    try:
        known = [each for each in inspect.signature(function).parameters.values() if each.kind <= each.KEYWORD_ONLY]
    except (TypeError, ValueError):
        known = []
    positional = [each for each in known if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in positional if each.default is each.empty]
    if 0 in parts:
        places = [at for at in range(1, len(parts)) if _may_be_labels(parts[at])] or [max(1, len(parts) - 1)]
        places = [at for at in places if at >= len(required)] or places
        if len(places) > 1 and places[1] <= len(positional) and _numbers(parts[places[1]]):
            raise BenchError(
                f"in a batch of {name}, the members {places[0]} and {places[1]} could both be the labels. Give batches "
                "as dicts, with the key `labels` beside the names of the model's arguments."
            )
        yield Layout(tuple(range(places[0])))
        if places[0] == 1 and isinstance(parts[0], list | tuple):
            yield Layout(packing="spread")
        return
    keys = [str(key) for key in parts if key not in LABEL_KEYS]
    named = [key for key in keys if key in {each.name for each in known}]
    others = [key for key in keys if key not in (*named, *ID_KEYS, *GROUP_KEYS)]
    # What has a single value for each sample is more likely a fact about it than an input.
    others.sort(key=lambda key: getattr(parts[key], "ndim", 0) < 2)
    lacking = len(set(required) - set(named)) or (0 if named else 1)
    if lacking <= len(others):
        yield Layout(tuple(others[:lacking]), tuple(named))
    if named or others:
        yield Layout((), (*named, *others), "dict")
        yield Layout((), (*named, *(key for key in others if is_array(parts[key]))))


def inputs_in(parts: Parts, layout: Layout, name: str) -> Inputs:
    wanted = layout.parts
    if not set(wanted) <= set(parts):
        # One set may give tuples, and another dicts.
        offered = [key for key in parts if key not in (*LABEL_KEYS, *ID_KEYS, *GROUP_KEYS)]
        if len(wanted) > 1 or not (0 in parts or len(offered) == 1):
            raise BenchError(
                f"a batch of {name} has the members {listed(map(repr, parts))}, and the model takes "
                f"{listed(map(repr, wanted))}. Make its batches like those of the other sets."
            )
        wanted = offered[:1]
    labels = labels_in(parts, layout)
    return Inputs(layout, [parts[key] for key in wanted], size_of(labels) or 0)


def labels_in(parts: Parts, layout: Layout) -> Any:
    return parts.get(len(layout.parts)) if 0 in parts else fact_in(parts, layout, LABEL_KEYS)


def fact_in(parts: Parts, layout: Layout, keys: tuple[str, ...]) -> Any:
    return next((parts[key] for key in keys if key in parts and key not in layout.parts), None)


def hashes_of(inputs: Inputs, features: np.ndarray) -> np.ndarray:
    """A number for each sample, which equal samples share. The features stand in for what cannot be read."""
    count, total = len(features), np.zeros(len(features), np.uint64)
    for leaf in tree_leaves(inputs.values, is_leaf=lambda each: _is_texts(each, count)):
        if isinstance(leaf, pd.DataFrame | pd.Series) or _is_texts(leaf, count):
            own = _of_table(pd.DataFrame(leaf))
        elif isinstance(leaf, Tensor | np.ndarray) and size_of(leaf) == count and not getattr(leaf, "is_sparse", False):
            values = as_numpy(leaf).reshape(count, -1)
            own = _of_numbers(values) if values.dtype.kind in "biuf" else _of_table(pd.DataFrame(values))
        else:
            own = _of_numbers(features)
        total = total * np.uint64(0x9E3779B97F4A7C15) + own
    return total


def is_array(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray | pd.DataFrame | pd.Series | pd.Categorical) or sparse.issparse(value)


def size_of(value: Any) -> int | None:
    if is_array(value):
        return value.shape[0] if value.shape else None
    return len(value) if isinstance(value, list | tuple) else None


def rows_of(value: Any, rows: np.ndarray) -> Any:
    """Always a copy, so that a model which works in place leaves the user's array alone."""
    if isinstance(value, Mapping):
        return {key: rows_of(each, rows) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [value[row] for row in rows.tolist()]
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.iloc[rows]
    return value.detach()[torch.from_numpy(rows.copy())] if isinstance(value, Tensor) else value[rows]


def as_numpy(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)


def _may_be_labels(part: Any) -> bool:
    if not is_array(part) and not (isinstance(part, list | tuple) and part and np.isscalar(part[0])):
        return False
    values = as_numpy(part)
    is_column = values.ndim == 1 or values.shape[1:] == (1,)
    return is_column and (values.dtype.kind != "f" or bool((values == values.round()).all()))


def _numbers(part: Any) -> bool:
    return as_numpy(part).dtype.kind in "biuf"


def _is_texts(value: object, count: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == count and isinstance(value[0], str)


def _of_table(table: pd.DataFrame) -> np.ndarray:
    try:
        return pd.util.hash_pandas_object(table, index=False).to_numpy()
    except TypeError:
        return _of_table(table.astype(str))


def _of_numbers(values: np.ndarray) -> np.ndarray:
    """An exact sum with random weights, many times faster than a checksum. Padding with zeros leaves it as it is."""
    words = values.astype(np.float32, copy=False).view(np.uint32) if values.dtype.kind == "f" else values
    return np.einsum("ij,j->i", words, _weights(values.shape[1]), dtype=np.uint64, casting="unsafe")


@lru_cache(maxsize=4)
def _weights(width: int) -> np.ndarray:
    return np.random.RandomState(0).randint(2**64, size=width, dtype=np.uint64) | np.uint64(1)
