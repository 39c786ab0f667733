"""Takes a user's batch apart into what the model is called with, the labels, and the samples' names."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from bench.common.errors import BenchError
from bench.common.words import listed, some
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
        return Inputs(self.layout, [tree_map(change, each, is_leaf=is_numbers) for each in self.values], self.count)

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
        return {**batch[0], **{LABEL_KEYS[0] if at == 1 else at: batch[at] for at in range(1, len(batch))}}
    return dict(enumerate(batch))


def layouts_for(parts: Parts, function: Callable[..., Any]) -> Iterator[Layout]:
    """The ways in which the model may take a labelled batch, from the likeliest."""
    try:
        every = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        every = []
    known = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    positional = [each for each in known if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in positional if each.default is each.empty]
    if 0 in parts:
        places = [at for at in range(1, len(parts)) if _may_be_labels(parts[at])] or [max(1, len(parts) - 1)]
        places = [at for at in places if at >= len(required)] or places
        yield Layout(tuple(range(places[0])))
        if places[0] == 1 and isinstance(parts[0], list | tuple):
            yield Layout(packing="spread")
        return
    keys = [key for key in parts if isinstance(key, str) and key not in LABEL_KEYS]
    named = [key for key in keys if key in {each.name for each in known}]
    others = [key for key in keys if key not in (*named, *ID_KEYS, *GROUP_KEYS)]
    # What has a single value for each sample is more likely a fact about it than an input.
    others.sort(key=lambda key: not _has_several_values(parts[key]))
    lacking = len(set(required) - set(named))
    if lacking <= len(others) and any(each.kind is each.VAR_KEYWORD for each in every):
        # A wrapper hands these on, and would run just as well without a mask.
        handed_on = [key for key in others[lacking:] if _has_several_values(parts[key])]
        if lacking or named or handed_on:
            yield Layout(tuple(others[:lacking]), (*named, *handed_on))
    lacking = lacking or (0 if named else 1)
    if lacking <= len(others):
        yield Layout(tuple(others[:lacking]), tuple(named))
    if named or others:
        yield Layout((), (*named, *others), "dict")
        yield Layout((), (*named, *(key for key in others if is_array(parts[key]))))


def check_labels(parts: Parts, layout: Layout, classes: int, name: str) -> None:
    """Refuses a tuple in which another member could be the labels too. A rising one is the samples' index."""

    def fits(part: Any) -> bool:
        values = as_numpy(part).ravel() if _may_be_labels(part) else np.array([""])
        is_known = values.dtype.kind in "biuf" and values.min() >= 0 and values.max() < classes
        return bool(is_known and not (len(values) > 3 and (np.diff(values.astype(int)) > 0).all()))

    labels = labels_in(parts, layout)
    if others := [at for at, each in parts.items() if isinstance(at, int) and at and each is not labels and fits(each)]:
        raise BenchError(
            f"in a batch of {name}, the member at index {others[0]} could be the labels, and so could another. Give "
            "batches as dicts, with the key `labels` beside the names of the model's arguments."
        )


def inputs_in(parts: Parts, layout: Layout, name: str) -> Inputs:
    wanted = layout.parts
    if not set(wanted) <= set(parts):
        # One set may give tuples, and another dicts.
        offered = [key for key in parts if key not in (*LABEL_KEYS, *ID_KEYS, *GROUP_KEYS)]
        if len(wanted) > 1 or not (0 in parts or len(offered) == 1):
            raise BenchError(
                f"a batch of {name} has {'no keys' if 0 in parts else listed(map(repr, parts))}, and the model takes "
                f"{listed(map(repr, wanted))}. Make its batches like those of the other sets."
            )
        wanted = offered[:1]
    labels = labels_in(parts, layout)
    return Inputs(layout, [_aligned(parts[key], layout.columns, name) for key in wanted], size_of(labels) or 0)


def _aligned(value: Any, columns: Sequence[str], name: str) -> Any:
    if not columns or not isinstance(value, pd.DataFrame):
        return value
    if lacking := [each for each in columns if each not in set(map(str, value.columns))]:
        raise BenchError(f"{name} has no column {some(lacking)}. Give every set the same columns.")
    return value.rename(columns=str)[list(columns)]


def labels_in(parts: Parts, layout: Layout) -> Any:
    return parts.get(len(layout.parts)) if 0 in parts else fact_in(parts, layout, LABEL_KEYS)


def fact_in(parts: Parts, layout: Layout, keys: tuple[str, ...]) -> Any:
    return next((parts[key] for key in keys if key in parts and key not in layout.parts), None)


def is_array(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray | pd.DataFrame | pd.Series | pd.Categorical) or sparse.issparse(value)


def is_numbers(value: object) -> bool:
    """Whether it is a list of numbers, or of such lists, as a tokenizer gives."""
    return isinstance(value, list) and bool(value) and (isinstance(value[0], int | float) or is_numbers(value[0]))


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


def _has_several_values(part: Any) -> bool:
    """For each sample."""
    return is_numbers(part[0]) if is_numbers(part) else getattr(part, "ndim", 0) > 1


def _may_be_labels(part: Any) -> bool:
    if not is_array(part) and not (isinstance(part, list | tuple) and part and np.isscalar(part[0])):
        return False
    values = as_numpy(part)
    is_column = values.ndim == 1 or values.shape[1:] == (1,)
    return is_column and (values.dtype.kind != "f" or bool((values == values.round()).all()))
