"""The keywords of `bench.run` and `bench.evaluate`, where a class or an instance may stand for a plugin's name."""

import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.common.errors import BenchError, type_of
from bench.common.words import names_in
from bench.config.options import OPTIONS
from bench.config.readers import several
from bench.core.network import Network
from bench.core.pair import Pair
from bench.core.plugin import Parameterised, Plugin

_BASES: Mapping[str, tuple[type[Plugin], str]] = {
    "methods": (Parameterised, "bench.Method, bench.Derived or bench.Detector"),
    "pairs": (Pair, "bench.Pair"),
    "backbone": (Network, "bench.Network"),
}
_IN_MEMORY = "For a model or data in memory, call bench.evaluate."


@dataclass(frozen=True)
class Objects:
    classes: Sequence[type[Plugin]] = ()
    params: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """By a method's name: for each time that it was given, the values that are not its defaults."""


def without_objects(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Objects]:
    """The keywords as a command line could give them, and the objects that their names stand for."""
    plain, classes, params = {}, dict[tuple[str, str], type[Plugin]](), dict[str, list[Mapping[str, Any]]]()
    for key, value in keywords.items():
        if key == "plugins" and value is not None:
            given = [each for each in several(value) if isinstance(each, type) and issubclass(each, Plugin)]
            classes |= {(key, f"{number}"): each for number, each in enumerate(given)}
            value = [each for each in several(value) if not any(each is plugin for plugin in given)] or None
        if key not in _BASES or value is None:
            plain[key] = _plain(value, key)
            continue
        names = []
        for each in several(value):
            if isinstance(each, str):
                names.append(each)
                for name in names_in([each]) if key == "methods" else ():
                    params.setdefault(name, []).append({})
                continue
            plugin = _class_of(each, key)
            names.append(name := getattr(plugin, "name", plugin.__name__))
            if "name" in vars(plugin) and classes.get((key, name), plugin) is not plugin:
                raise BenchError(f"{key} has two different classes named {name!r}. Change the `name` of one.")
            classes[key, name if "name" in vars(plugin) else plugin.__name__] = plugin
            if key == "methods":
                params.setdefault(name, []).append(_changed(each))
        plain[key] = names[0] if key == "backbone" and len(names) == 1 else names
    return plain, Objects(list(classes.values()), params)


def _class_of(given: object, key: str) -> type[Plugin]:
    plugin, (base, bases) = given if isinstance(given, type) else type(given), _BASES[key]
    if not issubclass(plugin, base):
        hint = "" if key == "methods" else f" {_IN_MEMORY}"
        raise BenchError(f"{key} takes a name, or a subclass of {bases}, not {type_of(given)}.{hint}")
    if given is not plugin and base is not Parameterised and vars(given):
        raise BenchError(f"only the class of this {plugin.__name__} is read. Set its values in a subclass.")
    return plugin


def _changed(method: Any) -> dict[str, Any]:
    fields = () if isinstance(method, type) else dataclasses.fields(method)
    values = {each.name: (_plain(getattr(method, each.name), each.name), each.default) for each in fields}
    return {name: value for name, (value, default) in values.items() if value != default}


def _plain(value: Any, key: str) -> Any:
    if value is None or isinstance(value, str | os.PathLike | numbers.Real):
        return value
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(_plain(each, key) for each in value)
    if isinstance(value, Mapping) and key == "set":
        return {str(name): _plain(each, key) for name, each in value.items()}
    hint = f" {_IN_MEMORY}" if key in OPTIONS and OPTIONS[key].typed_as in (Path, list[Path]) else ""
    raise BenchError(f"{key} takes text, numbers or paths, not {type_of(value)}.{hint}")
