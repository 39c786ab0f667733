"""Reads a user's checkpoint into a module. The module gets all its weights or none, and what is left over is named."""

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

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
# What DataParallel, AveragedModel and torch.compile put into names, at any depth.
_WRAPPERS = ("module", "_orig_mod")
# PyTorch has two spellings of weight norm and of spectral norm. These turn the newer into the older.
_SPELLINGS = {"original0": "g", "original1": "v", "original": "orig", "0._u": "u", "0._v": "v"}
_PARAMETRIZED = re.compile(r"parametrizations\.(\w+)\.(original[01]?|0\._[uv])$")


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


def from_file(
    build: Callable[[int], nn.Module], name: str, file: Path, key: str, outputs: int | None
) -> tuple[nn.Module, int, tuple[str, ...]]:
    """The module with its weights, its `outputs`, which by default are as many as the file has, and any remarks."""
    module = build(count := outputs or 2)
    (tensors, remarks), two = _fitted(file, key, module), module.state_dict()
    other = {at: each.shape for at, each in tensors.items() if at in two and each.shape != two[at].shape}
    if other and not outputs:
        # The head is what changes its shape with the number of outputs.
        three = build(3).state_dict()
        sizes = (size for at in other for size in zip(two[at].shape, three[at].shape, other[at], strict=False))
        count = next((max(1, 2 + (stored - low) // (high - low)) for low, high, stored in sizes if low != high), 2)
        module = build(count)
    _load(module, tensors, file, name)
    return module, count, remarks


def _fitted(file: Path, key: str, module: nn.Module) -> tuple[dict[str, Tensor], tuple[str, ...]]:
    """`key` chooses a part of the file. Inside that, a prefix such as Lightning's is found from the module's names."""
    stored, usual = read_weights(file)
    stored = {name: each for name, each in stored.items() if not name.endswith("n_averaged")}
    wanted = {_canonical(name): name for name in module.state_dict()}
    part = f"{key.rstrip('.')}." if key else usual
    if not (inside := [name.removeprefix(part) for name in stored if name.startswith(part)]):
        parts = dict.fromkeys(name.partition(".")[0] for name in stored)
        raise BenchError(f"{file} has no weights under {key!r}. Set `weights_key` to one of {some(list(parts), 10)}.")
    prefix, *copies = [part + each for each in _prefixes(inside, wanted) or [""]]
    if copies and prefix != part:
        raise BenchError(
            f"{file} holds the network twice, as {_as_key(prefix)} and {_as_key(copies[0])}. Choose one, as with "
            f"--set weights_key={prefix.rstrip('.')}."
        )
    used = {name for name in stored if name.startswith(prefix) and not name.startswith(tuple(copies))}
    chosen = {_canonical(name.removeprefix(prefix)): each for name, each in stored.items() if name in used}
    tensors = {wanted.get(name, name): each for name, each in _folded(chosen, wanted).items()}
    rest = [name for name, each in stored.items() if name not in used and each.is_floating_point()]
    return tensors, tuple(_remarks(file, prefix, rest, wanted, was_asked=bool(key)))


def _load(module: nn.Module, tensors: Mapping[str, Tensor], file: Path, name: str) -> None:
    wanted = module.state_dict()
    # A file may lack the counters, which no output depends on, and safetensors keeps one name of weights that are tied.
    places = {key: (each.data_ptr(), each.shape) for key, each in wanted.items() if each.numel()}
    by_place = {places[key]: each for key, each in tensors.items() if key in places}
    tied = {key: by_place[place] for key, place in places.items() if place in by_place}
    tensors = (
        {key: each for key, each in wanted.items() if key.endswith(("num_batches_tracked", "n_averaged"))}
        | tied
        | dict(tensors)
    )
    faults = {
        "It lacks": [f"{key} {tuple(each.shape)}" for key, each in wanted.items() if key not in tensors],
        "The network has no": [f"{key} {tuple(each.shape)}" for key, each in tensors.items() if key not in wanted],
        "Shapes differ in": [
            f"{key} ({tuple(tensors[key].shape)} in the file, {tuple(each.shape)} in the network)"
            for key, each in wanted.items()
            if key in tensors and tensors[key].shape != each.shape
        ],
        "The network ties weights that differ in the file, at": [
            key for key, each in tied.items() if each is not tensors[key] and not each.equal(tensors[key])
        ],
    }
    if found := [f"{title} {some(keys, 3)}." for title, keys in faults.items() if keys]:
        raise BenchError(f"{file} does not fit {name}. {' '.join(found)} Check --backbone, and the number of classes.")
    module.load_state_dict(tensors)


def _prefixes(names: Collection[str], wanted: Collection[str]) -> list[str]:
    """Those under which the most of the network lies."""
    # A reparametrised weight is stored as several tensors, and counts once.
    stems = {_stem(name) for name in wanted}
    matches = {
        (name[:cut], stem)
        for name in names
        for cut in (0, *(dot.end() for dot in re.finditer(r"\.", name)))
        if (stem := _stem(_canonical(name[cut:]))) in stems
        and name[:cut].rstrip(".").rpartition(".")[2] not in _WRAPPERS
    }
    counts = Counter(prefix for prefix, _ in matches)
    # With a few chance matches, the file's own names make the clearer error.
    return sorted(prefix for prefix, count in counts.items() if count == max(counts.values()) > len(stems) / 4)


def _remarks(file: Path, prefix: str, rest: list[str], wanted: Collection[str], *, was_asked: bool) -> Iterator[str]:
    copies = list(filter(None, _prefixes(rest, wanted)))
    if copies and not was_asked:
        yield (
            f"Of {file.name}, {_as_key(prefix)} was loaded. It also holds the network as "
            f"{some(list(map(_as_key, copies)))}. To load that, add --set weights_key={copies[0].rstrip('.')}."
        )
    if unused := [name for name in rest if not name.startswith(tuple(copies))]:
        yield (
            f"Of {file.name}, {_as_key(prefix)} was loaded, and not {some(unused)}. If the answers depend on that, "
            "make the network's `build` return the module that holds it too."
        )


def _folded(tensors: Mapping[str, Tensor], wanted: Collection[str]) -> dict[str, Tensor]:
    """Where the module has a plain weight, it is computed from what weight norm, pruning or spectral norm stored."""
    folded = dict(tensors)
    for name in (name for name in wanted if name not in tensors):
        parts = {end: tensors[f"{name}_{end}"] for end in ("g", "v", "u", "orig", "mask") if f"{name}_{end}" in tensors}
        match parts:
            case {"g": g, "v": v} if g.ndim in (0, v.ndim):
                spanned = [axis for axis in range(v.ndim) if not g.ndim or g.shape[axis] == 1]
                folded[name] = g * v / torch.linalg.vector_norm(v, dim=spanned, keepdim=True)
            case {"orig": weight, "mask": mask} if weight.shape == mask.shape:
                folded[name] = weight * mask
            case {"orig": weight, "u": u, "v": v} if (len(u), len(v)) == weight.flatten(1).shape:
                folded[name] = weight / (u @ weight.flatten(1) @ v)
            case _:
                continue
        for end in parts:
            del folded[f"{name}_{end}"]
    return folded


def _canonical(name: str) -> str:
    bare = ".".join(part for part in name.split(".") if part not in _WRAPPERS)
    return _PARAMETRIZED.sub(lambda found: f"{found[1]}_{_SPELLINGS[found[2]]}", bare)


def _stem(name: str) -> str:
    return re.sub(r"_(g|v|u|orig|mask)$", "", name)


def _as_key(prefix: str) -> str:
    return repr(prefix.rstrip(".")) if prefix else "its top level"
