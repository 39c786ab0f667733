"""What a user should be told about their data once it is divided."""

from collections.abc import Iterator, Mapping

import numpy as np

from bench.common.words import counted, some
from bench.core.roles import Role
from bench.data.own.listing import OwnData, Part
from bench.data.own.parts import ID_ROLES
from bench.data.pairs import PairData

_UNEQUAL = 5


def remarks(own: OwnData, parts: Mapping[Role, Part], *, train_seen: bool) -> Iterator[str]:
    """Those that also stand in the report."""
    listing = parts[Role.TRAIN].listing
    for role in (Role.VAL, Role.TEST):
        if lacking := np.setdiff1d(parts[Role.TRAIN].names, parts[role].names).tolist():
            yield f"The {role} split has no {own.noun} of {some(lacking)}."
    if not any(role.ood_set for role in parts):
        kind = "DIR" if own.path.is_dir() else "FILE"
        yield f"With no OOD test {own.noun}s there are only ID metrics: add --ood {kind} or --hold-out CLASS."
    if copies := [
        part.copies[part.has_copies] for role, part in parts.items() if not role.shift and part.has_copies.any()
    ]:
        yield (
            f"{counted(sum(map(len, copies)), own.noun)} are near-copies of each other. They form "
            f"{counted(len(np.unique(np.concatenate(copies))), 'group')}, and each group stays in one set."
        )
    if train_seen and set(np.unique(listing.splits[listing.rows])) == {Role.TRAIN}:
        fix = "mark the others in a column `split`" if own.labels or own.path.is_file() else "put the others in test/"
        yield f"These {own.noun}s are taken as new to the given model. If it was trained on some of them, {fix}."
    elif train_seen and Role.TRAIN in listing.splits and Role.VAL not in listing.splits:
        yield (
            f"The given model has seen the training {own.noun}s, so the validation and calibration {own.noun}s are "
            "drawn from the test split, and are not tested on."
        )


def warnings(own: OwnData, parts: Mapping[Role, Part], data: PairData) -> Iterator[str]:
    for first, second, count in data.info.overlaps:
        _, here, there = np.intersect1d(data.sets[first].hashes(), data.sets[second].hashes(), return_indices=True)
        one, other = parts[first].name(here[0]), parts[second].name(there[0])
        yield f"Identical {own.noun}s: {count:,} of {second} also in {first}, such as {other} and {one}."
    rows, listing = np.concatenate([parts[role].rows for role in ID_ROLES if role in parts]), parts[Role.TRAIN].listing
    rows = rows[np.lexsort((listing.names[rows], listing.source.contents[rows], listing.copies[rows]))]
    contents, copies, names = (
        each[rows[1:]] == each[rows[:-1]] for each in (listing.source.contents, listing.copies, listing.names)
    )
    if len(clashes := np.flatnonzero(contents & copies & ~names)):
        one, other = map(listing.source.name, rows[clashes[0] : clashes[0] + 2])
        yield f"In two classes at once: {counted(len(clashes), own.noun)}, such as {one} and {other}."
    if listing.groups is None and np.mean(parts[Role.TRAIN].has_copies) > 1 / 2:
        yield (
            f"Most {own.noun}s have near-copies, so others that differ more were probably missed, and would flatter "
            "every figure and bound. Name each one's source in a column `group`."
        )
    names, counts = np.unique(parts[Role.TRAIN].names, return_counts=True)
    if counts.max() >= _UNEQUAL * counts.min():
        yield (
            f"The classes are unequal: {names[counts.argmax()]} has {counts.max():,} training {own.noun}s, and "
            f"{names[counts.argmin()]} {counts.min():,}. With --set balance=true they count alike."
        )
