"""Divides the user's samples among the roles. Units are drawn whole, and the calibration set without any label."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.common.errors import BenchError, choose
from bench.common.words import canonical, counted, listed, some
from bench.core.roles import Role
from bench.data import splits
from bench.data.own.listing import Listing, OwnData, Part
from bench.data.own.spellings import respelt
from bench.proportions import Pool

ID_ROLES = (Role.TRAIN, Role.VAL, Role.CALIBRATION, Role.TEST)
HELD_OUT = "held-out"
# With fewer, a third would choose by chance and leave little to test on.
_FEWEST_TO_DIVIDE = 12
# Fewer units bound no useful rate, and serve better elsewhere.
_FEWEST_TO_CALIBRATE = 10
# Where near-copies lie at two stages, the earlier one here keeps them.
_PRECEDENCE = (Role.TRAIN, Role.TEST, Role.VAL, Role.CALIBRATION)
_LEAST_KEPT = 0.1


@dataclass(frozen=True)
class Division:
    parts: Mapping[Role, Part]
    pools: Mapping[Role, Pool]
    remarks: Sequence[str] = ()

    def __or__(self, other: "Division") -> "Division":
        return Division({**self.parts, **other.parts}, {**self.pools, **other.pools}, [*self.remarks, *other.remarks])


def held_out(own: OwnData, classes: Sequence[str]) -> list[str]:
    """Commas separate names, unless they are part of a class's own."""
    hint, names, known = f"The classes are {some(classes, 20)}.", [], set(map(canonical, classes))
    for text in own.hold_out:
        pieces = unicodedata.normalize("NFC", text).split(",")
        while pieces:
            count = next((n for n in range(len(pieces), 0, -1) if canonical(",".join(pieces[:n])) in known), 1)
            names.append(",".join(pieces[:count]).strip())
            del pieces[:count]
    return sorted({choose("class", name, classes, hint) for name in respelt(names, classes) if name})


def divide_id(
    own: OwnData, listing: Listing, held: Sequence[str], *, train_seen: bool = False, trains_network: bool = True
) -> Division:
    """`train_seen` says that a given model has seen the training split, if the user has marked another beside it."""
    known = listing.rows[~np.isin(listing.names[listing.rows], list(held))]
    given = {role: rows for role in ID_ROLES if len(rows := known[listing.splits[known] == role])}
    parts = {role: Part(f"{own.name} ({role})", listing, rows) for role, rows in given.items()}
    parts, remarks = _given_splits(own, parts, known, train_seen=train_seen)
    is_seen = train_seen and Role.TRAIN in parts and len(parts) > 1
    if parts and Role.TRAIN not in parts:
        remarks.append(f"No {own.noun} is marked as train, so that split is drawn from {(first := next(iter(parts)))}.")
        parts[Role.TRAIN] = parts.pop(first)
    _check_classes(own, parts, held)
    origin = f"{own.name} (a fixed draw{' of groups' if listing.is_grouped else ''})"
    source, shares = _shares(list(parts), is_seen=is_seen, trains_network=trains_network)
    calibration, pool = _calibration(parts[source], shares.pop(Role.CALIBRATION), keeps_classes=source == Role.TRAIN)
    parts[Role.CALIBRATION] = replace(parts[source].where(calibration), origin=origin)
    parts[source] = parts[source].where(~calibration)
    source = source if is_seen else Role.TRAIN
    for role, share in shares.items():
        if not (drawn := _by_class(parts[source], share)).any():
            raise _too_few(own, listing, known, role)
        parts[role], parts[source] = replace(parts[source].where(drawn), origin=origin), parts[source].where(~drawn)
    parts = without_leaks({role: parts[role] for role in ID_ROLES})
    for role in (role for role in (Role.VAL, Role.TEST) if not len(parts[role].rows)):
        raise _too_few(own, listing, known, role)
    return Division(parts, {Role.CALIBRATION: pool}, remarks)


def divide_held(own: OwnData, held: Sequence[str], id_parts: Mapping[Role, Part]) -> Division:
    """The held-out classes as OOD samples. A unit keeps its stage, so those of the training units are left out."""
    listing = id_parts[Role.TRAIN].listing
    whole = Part(
        f"{own.name} ({listed(held)})", listing, listing.rows[np.isin(listing.names[listing.rows], list(held))]
    )
    if not len(whole.rows):
        raise BenchError(f"the held-out {listed(held)} has no readable {own.noun}. Hold out another class.")
    stages = {role: np.isin(whole.units, part.units) for role, part in id_parts.items()}
    free = ~np.any(list(stages.values()), 0)
    for role, drawn in _ood_stages(whole.where(free), sets_aside=not own.val_ood).items():
        stages[role][free] = drawn
    if not stages[Role.TEST].any():
        raise BenchError(f"no {own.noun} of the held-out {listed(held)} is in a test group. Hold out another class.")
    lost = int(stages.pop(Role.TRAIN).sum())
    remarks = [f"Left out for being in training groups: {counted(lost, f'held-out {own.noun}')}."] if lost else []
    return replace(_ood_division(HELD_OUT, whole, stages), remarks=remarks)


def divide_ood(own: OwnData, role: Role, whole: Part) -> Division:
    """One of the user's OOD sets. `role` is the one that they gave it."""
    if role.ood_set:
        return _ood_division(role.ood_set, whole, _ood_stages(whole, sets_aside=not own.val_ood))
    if role != Role.VAL_OOD:
        return Division({role: whole}, {})
    drawn, other = _first_units(whole, 1 / 2, _FEWEST_TO_CALIBRATE), Role.ood_calibration(role)
    return Division({role: whole.where(~drawn), other: whole.where(drawn)}, {other: Pool.of(whole.units, 1 / 2)})


def without_leaks(parts: Mapping[Role, Part]) -> dict[Role, Part]:
    """The parts without near-copies across stages."""
    taken, kept = np.zeros(0, "<u8"), dict(parts)
    for stage in _PRECEDENCE:
        roles = [role for role in parts if role.stage == stage]
        kept |= {role: parts[role].where(~np.isin(parts[role].copies, taken)) for role in roles}
        taken = np.concatenate([taken, *(kept[role].copies for role in roles)])
    return kept


def _given_splits(
    own: OwnData, given: Mapping[Role, Part], known: np.ndarray, *, train_seen: bool
) -> tuple[dict[Role, Part], list[str]]:
    """The user's splits without the near-copies that they separate. If little is left of one, all are drawn anew."""
    kept = without_leaks(given)
    emptied = [role for role, part in given.items() if len(kept[role].rows) < _LEAST_KEPT * len(part.rows)]
    if not emptied:
        return kept, []
    cause = f"nearly every {own.noun} of the {listed(emptied)} split is a near-copy of one in another split"
    if train_seen and Role.TRAIN in given:
        raise BenchError(f"in {own.labels or own.path}, {cause}. Give {own.noun}s that the model has not seen.")
    whole = replace(given[emptied[0]], origin=f"{own.name} (train)", rows=known)
    return {Role.TRAIN: whole}, [f"The splits are drawn anew, since {cause}."]


def _shares(given: Sequence[Role], *, is_seen: bool, trains_network: bool) -> tuple[Role, dict[Role, float]]:
    """The split that gives the calibration set, and the sets to draw, each with its share of what is then left.

    A network that is used as it is needs few samples to train on or to choose by, so most of them back its bound.
    """
    if Role.VAL in given:
        source, calibration, test, val = Role.VAL, 1 / 2 if trains_network else 2 / 3, 1 / 5, 0.0
        if is_seen and Role.TEST not in given:
            calibration, test = 2 / 5, 2 / 3
    elif is_seen:
        source, calibration, test, val = Role.TEST, 2 / 5, 0, 1 / 4
    elif trains_network:
        source, calibration, test, val = Role.TRAIN, 0.16, 0.2 / 0.84, 0.17
    else:
        source, calibration, test, val = Role.TRAIN, 1 / 2, 2 / 5, 1 / 3
    shares = {Role.CALIBRATION: calibration, Role.TEST: test, Role.VAL: val}
    return source, {role: share for role, share in shares.items() if role not in given}


def _calibration(part: Part, share: float, *, keeps_classes: bool) -> tuple[np.ndarray, Pool]:
    """A mask of the calibration set. With `keeps_classes`, it gives back a unit of any class that it took whole."""
    units, names = part.units, part.names
    # The other sets need a few units of each class.
    spare = 1 - 4 * len(np.unique(names)) / len(np.unique(units)) if keeps_classes else 1
    drawn = _first_units(part, min(share, spare), _FEWEST_TO_CALIBRATE)
    taken = int(drawn.sum())
    for name in np.setdiff1d(names[drawn], names[~drawn]) if keeps_classes else ():
        drawn &= units != units[names == name].max()
    return drawn, Pool.of(units, share, withheld=1 - int(drawn.sum()) / taken if taken else 0)


def _ood_stages(whole: Part, *, sets_aside: bool) -> dict[Role, np.ndarray]:
    """Masks. A quarter chooses the row and a quarter backs a bound; of a small set, a third chooses."""
    calibration = _first_units(whole, 1 / 4, _FEWEST_TO_CALIBRATE) & sets_aside
    is_divided = sets_aside and len(whole.rows) >= _FEWEST_TO_DIVIDE
    aside = _first_units(whole, 1 / 2 if calibration.any() else 1 / 3) & is_divided
    return {Role.TEST: ~aside, Role.VAL: aside & ~calibration, Role.CALIBRATION: calibration}


def _ood_division(name: str, whole: Part, stages: Mapping[Role, np.ndarray]) -> Division:
    roles = {Role.TEST: Role.ood_test(name), Role.VAL: Role.aside(name), Role.CALIBRATION: Role.ood_calibration(name)}
    parts = {role: whole.where(stages[stage]) for stage, role in roles.items()}
    return Division(parts, {roles[Role.CALIBRATION]: Pool.of(whole.units, 1 / 4)})


def _first_units(part: Part, share: float, fewest: int = 0) -> np.ndarray:
    """A mask of that share of the units, in the order of their hashes; of none, if they would be too few."""
    distinct = np.unique(part.units)
    count = int(share * len(distinct) + 1e-9)
    return np.isin(part.units, distinct[: count if count >= fewest else 0])


def _by_class(part: Part, share: float) -> np.ndarray:
    draw = splits.share_of_groups if part.listing.is_grouped else splits.share_of_classes
    return draw(np.unique(part.names, return_inverse=True)[1], part.units, share)


def _check_classes(own: OwnData, parts: Mapping[Role, Part], held: Sequence[str]) -> None:
    trained = np.unique(parts[Role.TRAIN].names) if parts else ()
    if len(trained) < 2:
        raise BenchError(
            f"{own.path} has readable training {own.noun}s in {counted(len(trained), 'class')}"
            f"{' that is not held out' if held else ''}. A classifier needs at least two."
        )
    for role, part in parts.items():
        if unseen := np.setdiff1d(part.names, trained).tolist():
            raise BenchError(
                f"the {role} split of {own.path} has the class {some(unseen)}, which train lacks. Add its training "
                f"{own.noun}s, correct its name, or treat it as OOD with --hold-out."
            )


def _too_few(own: OwnData, listing: Listing, known: np.ndarray, role: Role) -> BenchError:
    if not listing.is_grouped:
        return BenchError(f"{own.path} has too few {own.noun}s to set any aside as {role}. Give each class at least 5.")
    groups = counted(len(np.unique(listing.units[known])), "group")
    return BenchError(
        f"{own.labels or own.path} has {groups}{' of near-copies' if listing.groups is None else ''}, too few to set "
        f"one aside as {role} and still train on every class. Give each class at least 3 groups."
        + (" If the column `group` is a feature, give it another name." if listing.groups is not None else "")
    )
