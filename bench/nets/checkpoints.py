"""Reads a user's checkpoint: its tensors, and the names of its classes."""

import argparse
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from bench.common.errors import BenchError
from bench.common.words import some

_CONTAINERS = ("state_dict", "model", "model_state_dict", "model_state", "net", "network", "module")
_CLASS_KEYS = ("class_to_idx", "classes", "class_names", "idx_to_class", "id2label", "label2id")
# Training scripts save their arguments, scores and class names beside the weights. Building these runs no code.
_HARMLESS = [
    *(argparse.Namespace, np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0], np.ndarray, np.dtype),
    *(type(np.dtype(each)) for each in "?bBhiIlefdUSO"),
]
_DEEPEST = 8


def read_class_names(file: Path) -> list[str]:
    """Those that a training script has saved beside the weights, in the order of the outputs."""
    stored = _read(file)
    tables = [stored, *stored.values()] if isinstance(stored, Mapping) else []
    found = (_in_order(table.get(key)) for table in tables if isinstance(table, Mapping) for key in _CLASS_KEYS)
    return next(filter(None, found), [])


def _in_order(names: Any) -> list[str]:
    """From a list, or from a table between names and numbers in either direction. Numbers may be written as text."""
    if isinstance(names, Mapping):
        pairs, places = list(names.items()), set(map(str, range(len(names))))
        # Where both sides are such numbers, the side that holds them as text has the names.
        tables = sorted(
            (pairs, [pair[::-1] for pair in pairs]), key=lambda each: any(isinstance(n, str) for n, _ in each)
        )
        numbered = next((each for each in tables if {str(number) for number, _ in each} == places), [])
        names = [name for _, name in sorted(numbered, key=lambda pair: int(pair[0]))]
    if isinstance(names, np.ndarray | Tensor):
        names = names.tolist()
    if not isinstance(names, list | tuple) or list(names) == list(range(len(names))):
        return []
    names = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in names]
    return list(map(str, names)) if all(isinstance(each, str | int | np.integer) for each in names) else []


def read_weights(file: Path) -> tuple[dict[str, Tensor], str]:
    """Every tensor under its dotted path, and the path of the usual place for a network's weights."""
    stored = _read(file)
    if not (tensors := dict(_tensors_in(stored, ""))):
        held = (
            f"the keys {some(list(map(repr, stored)))}" if isinstance(stored, Mapping) else f"a {type(stored).__name__}"
        )
        raise BenchError(f"{file} holds {held}, and no weights. Save them bare, or under 'state_dict' or 'model'.")
    usual = ""
    while inner := [key for key in _CONTAINERS if any(True for _ in _tensors_in(stored.get(key), ""))]:
        stored, usual = stored[inner[0]], f"{usual}{inner[0]}."
    return tensors, usual


def _tensors_in(stored: object, path: str, depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """An optimiser's state, and that of Lightning's callbacks, is no part of the network."""
    if isinstance(stored, Mapping) and "param_groups" not in stored and depth < _DEEPEST:
        for key, each in stored.items():
            if isinstance(each, Tensor):
                yield f"{path}{key}", each
            elif key != "callbacks":
                yield from _tensors_in(each, f"{path}{key}.", depth + 1)


def _read(file: Path) -> Any:
    with file.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"
    try:
        with torch.serialization.safe_globals(cast(Any, _HARMLESS)), warnings.catch_warnings(action="ignore"):
            return load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
    except Exception as error:
        pickled = re.search(r"GLOBAL (\S+)", str(error))
        cause = (
            f"it holds a pickled {pickled[1]}, and loading that would run code"
            if pickled
            else "it is damaged, or is no checkpoint"
        )
        raise BenchError(
            f"{file} cannot be read: {cause}. Give a safetensors file, or one from "
            "`torch.save(model.state_dict(), FILE)`."
        ) from None
