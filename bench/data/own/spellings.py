"""Tells which of a user's labels name the same class."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

# A leading zero marks a code such as 007, as does a bare exponent such as 2E1. The comma in 1,000 may mark thousands.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?([eE][+-][0-9]{1,2})?")


def plain_number(label: str) -> str:
    """1.0, +1 and 1.0e+00 become 1. Any other label stays as it is."""
    number = _number(label)
    return str(int(number)) if number is not None and number == int(number) else label


def class_keys(labels: Collection[str]) -> dict[str, str]:
    """For each label, a key that it shares with the other spellings of its class."""
    others = set(labels)
    return {label: _key(label, others) for label in labels}


def respelt(labels: Iterable[str], classes: Collection[str]) -> list[str]:
    """Each label as `classes` spells it, if it is one of them."""
    keys = class_keys([*classes, *(labels := list(labels))])
    known = {keys[name]: name for name in classes}
    return [label if label in classes else known.get(keys[label], plain_number(label)) for label in labels]


def half_width(text: str) -> str:
    """East Asian keyboards also type Latin letters and digits at full width."""
    return text if text.isascii() else text.translate({code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)})


def _key(label: str, others: set[str]) -> str:
    if (number := _number(label)) is None:
        # Some files end each line, and so its label, with a full stop.
        word = label.removesuffix(".") if label.removesuffix(".") in others else label
        word = half_width(word)
        # A and a may well be two classes.
        return word.casefold() if len(word) > 2 else word
    if number == int(number):
        return str(int(number))
    # After 2.9, the label 2.10 is a version or a section, and not 2.1.
    whole, _, fraction = label.partition(".")
    if fraction.isdigit() and fraction[0] != "0" and {f"{whole}.9", f"{whole}.{int(fraction) - 1}"} <= others:
        return label
    return str(number.normalize())


def _number(label: str) -> Decimal | None:
    return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None
