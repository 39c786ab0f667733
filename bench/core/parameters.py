"""Parameters: dataclass fields with limits, and the conversion of what users type into their values."""

import dataclasses
import math
import tomllib
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from bench.common.errors import BenchError, canonical
from bench.common.words import listed

T = TypeVar("T")
Number = TypeVar("Number", int, float, None)

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class SearchRange:
    low: float
    high: float
    log: bool
    grid: tuple[float, ...] = ()


@dataclass(frozen=True)
class Rules:
    low: float = -math.inf
    high: float = math.inf
    retrain: bool = True
    search: SearchRange | None = None
    sweep: tuple[float, ...] = ()
    counts_passes: bool = False


def parameter(
    default: T,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    retrain: bool = True,
    sweep: tuple[float, ...] = (),
    counts_passes: bool = False,
) -> T:
    """A parameter that must lie from `low` to `high`.

    `retrain=False` says that only `predict` reads it, so that another value reuses the trained network.
    Those values of `sweep` that lie below a row's own are evaluated too, for the curve of quality against time.
    `counts_passes` says that it is the number of networks, heads or passes that a prediction averages.
    """
    return dataclasses.field(
        default=default, metadata={"rules": Rules(low, high, retrain, sweep=sweep, counts_passes=counts_passes)}
    )


def tunable(
    default: Number,
    *,
    low: float,
    high: float,
    log: bool = False,
    limits: tuple[float, float] | None = None,
    retrain: bool = True,
    grid: tuple[float, ...] = (),
) -> Number:
    """A parameter to search from `low` to `high`. Values outside are refused, unless wider `limits` admit them.

    `grid` has the values that `tune --grid-search` tries. The default None leaves the value to the method.
    """
    least, most = limits or (low, high)
    if not least <= low < high <= most or not (default is None or least <= default <= most) or (log and low <= 0):
        raise ValueError("tunable needs low < high, a default within its limits, and low > 0 where log=True")
    rules = Rules(least, most, retrain, SearchRange(low, high, log, grid))
    return dataclasses.field(default=default, metadata={"rules": rules})


@dataclass(frozen=True)
class Parameter:
    kind: Any
    default: Any
    rules: Rules

    def read(self, value: object, key: str) -> Any:
        """`value`, which may be text, as this parameter's type; `key` names it in the error."""
        try:
            converted = _convert(value, self.kind)
        except (ValueError, TypeError, OverflowError):
            raise BenchError(f"{key} must be {_describe(self.kind)}, not {value!r}.") from None
        low, high = self.rules.low, self.rules.high
        if isinstance(converted, int | float) and not low <= converted <= high:
            span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
            raise BenchError(f"{key} must be {span}, not {value}.")
        return converted


def parameters_of(owner: type) -> Mapping[str, Parameter]:
    hints = typing.get_type_hints(owner)
    found = {}
    for field in dataclasses.fields(owner):
        if field.default is dataclasses.MISSING:
            raise TypeError(f"the parameter {field.name!r} of {owner.__name__} needs a default value")
        found[field.name] = Parameter(hints[field.name], field.default, field.metadata.get("rules", Rules()))
    return found


def defaults_of(owner: type) -> dict[str, Any]:
    return {name: each.read(each.default, name) for name, each in parameters_of(owner).items()}


def instantiate(owner: type[T], values: Mapping[str, Any]) -> T:
    """An instance from values that have been through JSON, where tuples become lists."""
    known = parameters_of(owner)
    return owner(**{name: known[name].read(value, name) for name, value in values.items()})


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return arguments[[canonical(str(choice)) for choice in arguments].index(canonical(str(value)))]
    if origin in (typing.Union, types.UnionType):
        if type(None) in arguments and str(value).strip().lower() == "none":
            return None
        for option in arguments:
            try:
                return _convert(value, option)
            except (ValueError, TypeError):
                continue
        raise ValueError(value)
    if origin is tuple or kind is tuple:
        items = tomllib.loads(f"v = [{value.strip('[]() ')}]")["v"] if isinstance(value, str) else value
        uniform = arguments[1:] == (...,)
        kinds = arguments[:1] * len(items) if uniform else arguments or [type(item) for item in items]
        return tuple(_convert(item, each) for item, each in zip(items, kinds, strict=True))
    if kind is bool and str(value).strip().lower() in _TRUTHS:
        return _TRUTHS[str(value).strip().lower()]
    if kind in (int, float) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    if kind is str and isinstance(value, str):
        return value.strip()
    raise ValueError(value)


def _describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return listed(map(repr, arguments), "or")
    if origin in (typing.Union, types.UnionType):
        return listed(map(_describe, arguments), "or")
    words = {
        bool: "true or false",
        int: "a whole number",
        float: "a number, such as 0.5 or 1e-3",
        str: "text",
        tuple: "a list, such as [1, 2]",
        type(None): "none",
    }
    return words.get(origin or kind, "annotated as bool, int, float, str, a Literal or a tuple")
