"""Dataclasses as stored JSON, and back. pydantic checks each value against its field's type."""

from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")


def from_json(kind: type[T], stored: object) -> T:
    """Keys that are no fields are ignored. A `ValueError` names the first field that is missing or wrong."""
    from pydantic import ValidationError

    try:
        return _adapter(cast(Hashable, kind)).validate_python([stored])[0]
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{'.'.join(map(str, first['loc'][1:]))}`: {first['msg']}") from None


def to_json(value: object) -> dict[str, Any]:
    return _adapter(cast(Hashable, type(value))).dump_python([value], mode="json", warnings=False)[0]


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    # In a list, since only that takes settings for a plain dataclass. People write a class's name 7 without quotes.
    return TypeAdapter(list[kind], config=ConfigDict(coerce_numbers_to_str=True))
