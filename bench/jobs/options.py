"""Reads the options that a command and a grid file share. A reader takes the value, its name, and the base of paths."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.core import limits
from bench.core.errors import BenchError
from bench.core.files import at_home
from bench.core.parameters import Parameter, Rules
from bench.core.words import names_in

_SEEDS = Parameter(int, 1, Rules(1, 10_000))
_FIRST_SEED = Parameter(int, 0, Rules(0, 1_000_000))
_WORKERS = Parameter(int, 1, Rules(1, 4096))
_IMAGE_SIZE = Parameter(int, 1, Rules(8, limits.IMAGE_SIZE))
TEXT, _FLAG = Parameter(str, "", Rules()), Parameter(bool, False, Rules())


def _names(value: object, key: str, _: Path) -> list[str]:
    # Class folders are often named by numbers, which TOML and Python leave unquoted.
    items = (str(item) if type(item) is int else TEXT.read(item, f"each of {key}") for item in several(value))
    names = names_in(items)
    if not names:
        raise BenchError(f"{key} is empty. Name at least one; see `bench list`.")
    return names


def _path(value: object, key: str, base: Path) -> Path:
    """A path in a grid file counts from that file's folder."""
    return base / at_home(value if isinstance(value, Path) else TEXT.read(value, key))


def _paths(value: object, key: str, base: Path) -> list[Path]:
    return [_path(each, key, base) for each in several(value)]


def _seconds(value: object, key: str, _: Path) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?(s|m|min|h|)", str(value).strip().lower())
    if not match or not float(match[1]):
        raise BenchError(f"{key} must be a time such as 90s, 30m or 2h, not {value!r}.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)


def _shard(value: object, key: str, _: Path) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BenchError(f"{key} must be I/N with I from 1 to N, such as 2/3, not {value!r}.")
    return int(match[1]), int(match[2])


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


OPTIONS: dict[str, Any] = {
    "description": lambda value, key, _: TEXT.read(value, key),
    "methods": _names,
    "new_methods": lambda value, key, _: _FLAG.read(value, key),
    "pairs": _names,
    "sections": _names,
    "seeds": lambda value, key, _: _SEEDS.read(value, f"{key} (the number of seeds)"),
    "first_seed": lambda value, key, _: _FIRST_SEED.read(value, key),
    "out": _path,
    "data": _path,
    "plugins": _paths,
    "devices": lambda value, *_: ",".join(map(str, several(value))),
    "workers": lambda value, key, _: _WORKERS.read(value, key),
    "tracking": lambda value, key, _: TEXT.read(value, key),
    "images": _path,
    "ood": _paths,
    "hold_out": _names,
    "val_ood": _path,
    "train_ood": _path,
    "image_size": lambda value, key, _: _IMAGE_SIZE.read(value, key),
    "job_timeout": _seconds,
    "ray": lambda value, key, _: TEXT.read(value, key),
    "shard": _shard,
}
