"""Checks an option's value. A reader takes the value, its name, and the folder that paths count from."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from bench.common.errors import BenchError, choose
from bench.common.files import expand_user
from bench.common.words import listed, names_in
from bench.core.parameters import Parameter, Rules
from bench.core.roles import Selection

Reader = Callable[[Any, str, Path], Any]
TEXT = Parameter(str)


def text(value: object, key: str, _: Path) -> str:
    return TEXT.read(value, key)


def column(value: object, key: str, _: Path) -> str:
    """A column may be named by a number, which TOML and Python leave unquoted."""
    if not (name := str(value) if type(value) is int else TEXT.read(value, key)).strip():
        raise BenchError(f"{key} is empty. Name a column.")
    return name


def switch(value: object, key: str, _: Path) -> bool:
    return Parameter(bool).read(value, key)


def whole_number(low: int, high: int, meaning: str = "") -> Reader:
    return lambda value, key, _: Parameter(int, low, Rules(low, high)).read(value, f"{key} {meaning}".strip())


def joined(value: object, *_: object) -> str:
    return ",".join(map(str, several(value)))


def names(value: object, key: str, _: Path) -> list[str]:
    return names_in(texts(value, key, _))


def texts(value: object, key: str, _: Path) -> list[str]:
    """Lists of names, with their commas left in."""
    # Class folders are often named by numbers, which TOML and Python leave unquoted.
    items = [str(item) if type(item) is int else TEXT.read(item, f"each of {key}") for item in several(value)]
    if not names_in(items):
        raise BenchError(f"{key} is empty. Name at least one; see `bench list`.")
    return items


def selections(value: object, key: str, _: Path) -> list[Selection]:
    known = list(Selection)
    hint = f"{key} takes {listed(known)}, and the first that you name leads the report."
    if not any(names_in(map(str, several(value)))):
        raise BenchError(f"{key} is empty. {hint}")
    return list(dict.fromkeys(Selection(choose("selection", each, known, hint)) for each in names(value, key, _)))


def sweep(value: object, key: str, _: Path) -> str:
    name, _equals, values = text(value, key, _).partition("=")
    if not name.strip() or len(set(names_in([values]))) < 2:
        raise BenchError(f"{key} takes a key of --set with two values or more, such as lr=1e-3,3e-3, not {value!r}.")
    return f"{name.strip()}={values}"


def path(value: object, key: str, base: Path) -> Path:
    """A path in a grid file counts from that file's folder."""
    return base / expand_user(value if isinstance(value, Path) else TEXT.read(value, key))


def paths(value: object, key: str, base: Path) -> list[Path]:
    return [path(each, key, base) for each in several(value)]


def files(value: object, key: str, base: Path) -> list[Path]:
    found = paths(value, key, base)
    for file in found:
        if not file.is_file():
            raise BenchError(f"{key} {file} {'is a folder' if file.is_dir() else 'does not exist'}. Give a file.")
    return found


def file(value: object, key: str, base: Path) -> Path:
    return files([value], key, base)[0]


def seconds(value: object, key: str, _: Path) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?(s|m|min|h|)", str(value).strip().lower())
    if not match or not float(match[1]):
        raise BenchError(f"{key} must be a time such as 90s, 30m or 2h, not {value!r}.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)


def shard(value: object, key: str, _: Path) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BenchError(f"{key} must be I/N with I from 1 to N, such as 2/3, not {value!r}.")
    return int(match[1]), int(match[2])


def several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


def setting(value: object, key: str, _: Path) -> dict[str, object]:
    return {key: value}


def assignments(given: object, *_: object) -> dict[str, object]:
    """Settings from a table, or from texts of the form KEY=VALUE."""
    if isinstance(given, Mapping):
        return flatten(given)
    found: dict[str, object] = {}
    for each in several(given):
        key, equals, value = str(each).partition("=")
        if not (key.strip() and equals and value.strip()):
            raise BenchError(f"--set takes KEY=VALUE, such as gan.width=8, not {each!r}.")
        found[key.strip()] = value.strip().strip("'\"")
    return found


def flatten(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
