"""Refuses sets that must differ and do not."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.core.roles import Role
from bench.live.reading import Reading
from bench.live.sources import Source

_SHARED_IN_BOUND = 0.02


def check_distinct(given: Mapping[Role, object], sources: Mapping[Role, Source]) -> None:
    """Before anything is read."""
    for first, second in _must_differ(given):
        if given[first] is given[second]:
            raise _leak(f"{sources[first].name} and {sources[second].name} are the same set", first, second)
        # An augmentation would hide these from the samples' hashes.
        one, other = sources[first], sources[second]
        if (count := len(one.files & other.files)) > min(len(one.files), len(other.files)) / 2:
            raise _leak(f"{one.name} and {other.name} share {counted(count, 'file')}", first, second)


def check_for_bound(readings: Iterable[Reading]) -> None:
    """A figure can bear a few shared samples with a note, and a guarantee cannot."""
    for first, second in combinations(readings, 2):
        groups = () if first.groups is None or second.groups is None else np.intersect1d(first.groups, second.groups)
        equal = np.intersect1d(_singles(first.hashes), _singles(second.hashes))
        count = max(len(equal), len(first.source.files & second.source.files))
        if len(groups) or count > _SHARED_IN_BOUND * min(len(first.hashes), len(second.hashes)):
            shared = counted(len(groups), "group") if len(groups) else counted(count, "sample")
            raise BenchError(
                f"{first.source.name} and {second.source.name} share {shared}, so a bound would rest on what has "
                "fitted or chosen the model. Keep each of those in one set."
            )


def shared_samples(readings: Mapping[Role, Reading]) -> list[tuple[Role, Role, int]]:
    """As `DataInfo.overlaps` has them. A value that a set repeats is a category, which other sets may have too."""
    singles = {role: _singles(each.hashes) for role, each in readings.items()}
    found = []
    for first, second in _must_differ(readings):
        count = len(np.intersect1d(singles[first], singles[second], assume_unique=True))
        # Chance makes at most 37% of a set's samples equal to just one of another's.
        if count > max(5, min(len(readings[each].hashes) for each in (first, second)) / 2):
            names = readings[first].source.name, readings[second].source.name
            raise _leak("{} and {} share {:,} samples".format(*names, count), first, second)
        found += [(first, second, count)] if count else []
    return found


def _singles(hashes: np.ndarray) -> np.ndarray:
    values, counts = np.unique(hashes, return_counts=True)
    return values[counts == 1]


def _must_differ(roles: Iterable[Role]) -> Iterator[tuple[Role, Role]]:
    pairs = combinations((role for role in roles if not role.shift), 2)
    return ((a, b) for a, b in pairs if a.stage != b.stage or a.is_ood != b.is_ood)


def _leak(cause: str, first: Role, second: Role) -> BenchError:
    if first.is_ood != second.is_ood:
        return BenchError(f"{cause}, and a sample cannot be both ID and OOD. Give other samples.")
    return BenchError(
        f"{cause}, so a row would be judged on the samples that fitted or chose it. Give each set its own samples, "
        "as from random_split or train_test_split."
    )
