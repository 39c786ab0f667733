"""The errors that are shown to users as a sentence, without a traceback."""

import difflib
import errno
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from bench.common.words import canonical, listed


class BenchError(Exception):
    """Bad usage or input. The message names the cause and the fix."""


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BenchError(describe_disk_error(error)) from None


def describe_disk_error(error: OSError) -> str:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    fix = "Free some space" if full else "Check the path and its rights"
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {fix}, then run the same command again; what has finished is kept."


def choose(kind: str, name: str, known: Collection[str], hint: str = "See `bench list`.") -> str:
    """The member of `known` that `name` spells, or an error that suggests the nearest ones."""
    if name in known:
        return name
    spellings = {canonical(candidate): candidate for candidate in known}
    wanted = canonical(name)
    if wanted in spellings:
        return spellings[wanted]
    bare = wanted.replace("-", "")
    near = [spelling for spelling in spellings if bare and bare in spelling.replace("-", "")]
    near = near[:3] or difflib.get_close_matches(wanted, spellings, n=2)
    suggestion = f" Did you mean {listed((repr(spellings[each]) for each in near), 'or')}?" if near else ""
    raise BenchError(f"no {kind} named {name!r}.{suggestion} {hint}".strip())


def first_line(error: object) -> str:
    """Of a library's message, which may run to pages. A line that ends in a colon goes on in the next."""
    return re.sub(r":\s*\n\s*", ": ", str(error).strip()).partition("\n")[0][:300]


def type_of(value: object) -> str:
    """For a message about a wrong type. The value itself may print as pages of numbers."""
    return f"the class {value.__name__}" if isinstance(value, type) else f"a value of type {type(value).__name__}"
