"""Parameters: dataclass fields with limits, and the conversion of what users type into their values."""

import dataclasses
import math
import reprlib
import tomllib
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar

from bench.common.errors import BenchError
from bench.common.words import canonical, listed, names_in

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
    rules = Rules(low, high, retrain, sweep=sweep, counts_passes=counts_passes)
    return dataclasses.field(default=default, metadata={"rules": rules})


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
    default: Any = None
    rules: Rules = Rules()

    def read(self, value: object, key: str) -> Any:
        """`value`, which may be text, as this parameter's type; `key` names it in the error."""
        from pydantic import ValidationError

        low, high = self.rules.low, self.rules.high
        try:
            return _adapter(self.kind, low, high).validate_python(value)
        except ValidationError as error:
            if any(each["type"] in ("greater_than_equal", "less_than_equal") for each in error.errors()):
                span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
                raise BenchError(f"{key} must be {span}, not {value}.") from None
            raise BenchError(f"{key} must be {_describe(self.kind)}, not {reprlib.repr(value)}.") from None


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


@cache
def _adapter(kind: Any, low: float, high: float) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(_as_typed(kind, low, high), config=ConfigDict(allow_inf_nan=False, str_strip_whitespace=True))


def _as_typed(kind: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`kind` for pydantic, with the limits of a number and with the spellings that people type."""
    from pydantic import BeforeValidator as Before, Field

    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        choices = {canonical(str(each)): each for each in arguments}
        return Annotated[kind, Before(lambda value: choices.get(canonical(str(value)), str(value)))]
    if origin in (typing.Union, types.UnionType):
        # "none" must be tried before it can pass for text.
        options = sorted(arguments, key=lambda each: each is not types.NoneType)
        either = reduce(or_, (_as_typed(each, low, high) for each in options))
        return Annotated[either, Field(union_mode="left_to_right")]
    if tuple in (origin, kind):
        items = tuple(map(_as_typed, arguments)) or (bool | int | float | str, ...)
        return Annotated[types.GenericAlias(tuple, items), Before(_items)]
    if kind in (int, float):
        return Annotated[kind, Before(_number), Field(ge=low, le=high)]
    if kind is types.NoneType:
        return Annotated[kind, Before(lambda value: None if canonical(str(value)) == "none" else value)]
    if kind is bool:
        return Annotated[kind, Before(lambda value: _TRUTHS.get(canonical(str(value))))]
    if kind is str:
        return Annotated[kind, Before(lambda value: str(value) if isinstance(value, PurePath) else value)]
    if kind is not ...:
        raise TypeError(f"a parameter must be annotated as bool, int, float, str, a Literal or a tuple, not {kind}")
    return kind


def _number(value: object) -> float:
    """Going through text admits 1e3 as a whole number, and refuses true."""
    number = float(str(value))
    return int(number) if number.is_integer() else number


def _items(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return tomllib.loads(f"v = [{value.strip('[]() ')}]")["v"]
    except tomllib.TOMLDecodeError:
        # Names need no quotes.
        return [each.strip("'\"") for each in names_in([value.strip("[]() ")])]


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
    return words[origin or kind]
