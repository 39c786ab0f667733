"""Numbers and lists as people write and read them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:.1f} h"


def plural(noun: str, count: int) -> str:
    if count == 1:
        return noun
    return f"{noun}es" if noun in ("class", "search") else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"


def one(noun: str) -> str:
    """`an image`, or `a sample`."""
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in the order given."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def names_in(texts: Iterable[str] | None) -> list[str]:
    """The names in lists that are written with commas."""
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


def canonical(name: str) -> str:
    """The spelling under which names are compared, so that `AE_DNN_gen` finds `ae-dnn-gen`."""
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def column_name(written: object) -> str:
    """The spelling under which columns are compared."""
    return canonical(unicodedata.normalize("NFC", str(written))).replace("-", "_")


def one_line(text: str, most: int = 300) -> str:
    """The start of a user's text, without line breaks or control characters."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text[: 4 * most]).split())
    return line if len(line) <= most and len(text) <= 4 * most else f"{line[:most]}…"


def some(items: Sequence[str], most: int = 5) -> str:
    """`a, b and 7 more`."""
    return listed([*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items)


def listed(items: Iterable[str], word: str = "and") -> str:
    """`a, b and c`."""
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last
