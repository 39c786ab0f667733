"""From the user's data to a pair's sets."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import plain_name
from bench.common.words import counted, listed, some
from bench.core.pair import Images, Pair
from bench.core.roles import Role
from bench.data.info import DataInfo, SetInfo
from bench.data.kinds import InputKind
from bench.data.own import advice
from bench.data.own.columns import MISSING_FILE, NO_FILE, NO_LABEL
from bench.data.own.listing import OwnData, Part, Reader
from bench.data.own.parts import HELD_OUT, Division, divide_held, divide_id, divide_ood, held_out, without_leaks
from bench.data.own.roles import lines_of
from bench.data.own.units import with_units
from bench.data.pairs import PairData, overlaps, sized_label
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, SetCache, Shape

# A small set has few batches an epoch, so it gets smaller ones and as many epochs as this many steps take.
STEPS = 1500
_LEAKED = "a near-copy of a sample in another set"


@dataclass(frozen=True)
class OwnPair:
    pair: type[Pair]
    data: PairData
    parts: Mapping[Role, Part]
    skipped: Mapping[str, str]
    warnings: Sequence[str]
    cache: SetCache
    reader: Reader[InputKind]

    def lines(self) -> Iterator[dict[str, str]]:
        """Each sample with its class and its set, in the sets' order; then those that were skipped, with the cause."""
        for role, part in self.parts.items():
            for place, name in enumerate(part.names.tolist()):
                yield {"file": part.name(place), "class": name, "set": role, "note": ""}
        yield from ({"file": name, "class": "", "set": "skipped", "note": why} for name, why in self.skipped.items())

    def near_copies(self) -> list[list[tuple[Role, int]]]:
        """Each cluster of near-copies as the sets and places of its samples, from the largest."""
        clusters: dict[int, list[tuple[Role, int]]] = {}
        for role, part in ((role, part) for role, part in self.parts.items() if not role.shift):
            for place in np.flatnonzero(part.has_copies).tolist():
                clusters.setdefault(int(part.listing.copies[part.rows[place]]), []).append((role, place))
        return sorted((each for each in clusters.values() if len(each) > 1), key=len, reverse=True)

    def summary(self) -> Iterator[str]:
        """What was read, so that a wrong folder or a misread column shows at once."""
        yield from lines_of(self.reader.column_uses) if self.reader.column_uses else ()
        info, listing = self.data.info, self.parts[Role.TRAIN].listing
        groups = counted(len(np.unique(listing.units[listing.rows])), "group") if listing.is_grouped else "no groups"
        sizes = ", ".join(f"{each.count:,} {role}" for role, each in info.sets.items())
        samples = info.kind.describe(info.shape)
        yield f"{info.pair}: the classes {some(info.class_names, 10)}; {groups}; {samples}: {sizes}."

    def with_second_fit(self, data: PairData) -> PairData:
        """Where no OOD samples can choose a row, a third of the classes stand in for them, in a fit without those."""
        info, (train, val) = data.info, (self.parts[role] for role in (Role.TRAIN, Role.VAL))
        if info.classes < 3 or info.can_choose_by_ood:
            return data
        classes, present = np.array(info.class_names), np.unique(val.names)
        held = np.sort(np.random.RandomState(0).permutation(present)[: info.classes // 3])
        kept = {Role.TRAIN: ~np.isin(train.names, held), Role.VAL: ~np.isin(val.names, held)}
        if not kept[Role.VAL].any():
            return data
        parts = {role: self.parts[role].where(each) for role, each in kept.items()}
        parts[Role.aside(HELD_OUT)] = val.where(~kept[Role.VAL])
        sets = _sets(parts, np.setdiff1d(classes, held), info.kind, info.shape, self.cache)
        name = f"{info.pair} without {some(held.tolist(), 2)}"
        second = PairData.of(name, info.kind, info.shape, len(classes) - len(held), sets)
        return replace(data, info=replace(info, held_from_second_fit=held.tolist()), second_fit=second)


def load_own(
    kind_of_input: type[InputKind],
    own: OwnData,
    resize: Resize,
    cache: SetCache,
    *,
    train_seen: bool = False,
    trains_network: bool = True,
    further_classes: Sequence[str] = (),
    plugin: type[Pair] = Pair,
) -> OwnPair:
    """`train_seen` says that a given model has seen the training split, and `trains_network` that it is not used as
    it is. `further_classes` are those that it can answer, though no sample has them. A `plugin` has made the files."""
    reader = kind_of_input.reader(own, resize, cache)
    held = held_out(own, reader.labelled.classes)
    (labelled,) = with_units([reader.labelled], reader, cache, searches=not own.keeps_copies)
    division = divide_id(own, labelled, held, train_seen=train_seen, trains_network=trains_network)
    kind, shape = reader.fit(division.parts[Role.TRAIN])
    further = [*further_classes, *kind.logit_classes]
    classes = np.union1d(division.parts[Role.TRAIN].names, np.array(further, str))
    if held:
        division |= divide_held(own, held, division.parts)
    division |= _ood_division(own, reader, cache)
    shifted = dict(_shifted_parts(own, reader, kind, classes, division.parts))
    parts = {role: each for role, each in {**division.parts, **shifted}.items() if len(each.rows)}
    sets = _sets(parts, classes, kind, shape, cache)
    listings = dict.fromkeys(part.listing for part in parts.values())
    skipped = {name: cause for each in listings for name, cause in each.skipped.items()} | _unused(parts, held)
    remarks = [
        *division.remarks,
        *(text for each in listings for text in each.remarks),
        *advice.remarks(own, parts, train_seen=train_seen),
    ]
    title = plugin.label or (f"{own.name} without {listed(held)}" if held else own.name)
    info = DataInfo(
        own.name,
        sized_label(title, resize.size) if kind.has_pixels else kind.titled(title),
        " ".join(filter(None, [plugin.note, *_skipped(skipped, own.noun), *remarks])),
        shape,
        len(classes),
        {role: _about(role, part, sets) for role, part in parts.items()},
        # Equal samples that are left at two stages are independent ones, which merely coincide.
        [each for each in overlaps(sets) if each[0].is_ood != each[1].is_ood or own.keeps_copies],
        classes.tolist(),
        kind=kind,
        is_own=True,
        is_benchmark=plugin is not Pair,
        pools=division.pools,
    )
    data, named = PairData(info, sets), [f"{name} ({cause})" for name, cause in skipped.items()]
    warnings = [f"{each} They are {some(named, 10)}." for each in _skipped(skipped, own.noun)]
    warnings += [*reader.labelled.warnings, *advice.warnings(own, parts, data), *remarks]
    settings = recipe_for(sets[Role.TRAIN].count, kind) | ({"backbone": "linear"} if kind.logit_classes else {})
    pair = declared(kind_of_input, own, {**settings, **plugin.settings})
    return OwnPair(pair, data, parts, skipped, warnings, cache, reader)


def recipe_for(count: int, kind: InputKind) -> dict[str, object]:
    batch = min(kind.largest_batch, max(32, 2 ** int(math.log2(max(1, count // 32)))))
    epochs = max(kind.fewest_epochs, math.ceil(STEPS / math.ceil(count / batch)))
    gan = {"gan.width": 8, "gan.epochs": epochs, "gan.batch_size": batch}
    return {"batch_size": batch, "epochs": epochs, **gan, **kind.recipe}


def declared(kind: type[InputKind], own: OwnData, settings: Mapping[str, object] | None = None) -> type[Pair]:
    """What rows are resolved against. `Images` only says that such a set exists."""
    settings = {**({"backbone": kind.backbones[0]} if kind.backbones else {}), **(settings or {})}
    attributes: dict[str, object] = {"name": own.name, "kind": kind.name, "settings": settings}
    attributes |= {"train_ood": own.train_ood and Images(own.name, "")}
    return type("OwnPair", (Pair,), attributes)


def _ood_division(own: OwnData, reader: Reader[InputKind], cache: SetCache) -> Division:
    optional = {Role.TRAIN_OOD: own.train_ood, Role.VAL_OOD: own.val_ood}
    paths = {role: reader.checked(path, f"--{role}") for role, path in optional.items() if path}
    tested = [reader.checked(path, "--ood") for path in own.ood]
    paths |= {Role.ood_test(name): path for name, path in _named(tested).items()}
    for role, path in paths.items():
        if reader.overlaps(own.path, path):
            raise BenchError(
                f"{path} is given as OOD, but its {own.noun}s are also ID ones. Give others, or use --hold-out CLASS "
                "to treat a class as OOD."
            )
        if not role.ood_set and any(path.is_relative_to(each) or each.is_relative_to(path) for each in tested):
            raise BenchError(
                f"{path} is given as --{role} and as --ood, so test data would leak into training. Separate them."
            )
    listings = with_units(list(map(reader.unlabelled, paths.values())), reader, cache, searches=not own.keeps_copies)
    given = {role: Part(plain_name(paths[role]), each, each.rows) for role, each in zip(paths, listings, strict=True)}
    division = Division({}, {})
    for role, part in without_leaks(given).items():
        if not len(part.rows):
            raise BenchError(f"every {own.noun} of {paths[role]} is also in another OOD set. Give others.")
        division |= divide_ood(own, role, part)
    return division


def _shifted_parts(
    own: OwnData, reader: Reader[InputKind], kind: InputKind, classes: np.ndarray, parts: Mapping[Role, Part]
) -> Iterator[tuple[Role, Part]]:
    """Without the held-out classes, and without the samples that the model has learnt from."""
    paths = _named([reader.checked(path, "--shifted") for path in own.shifted])
    fitted = np.concatenate([parts[role].rows for role in (Role.TRAIN, Role.VAL)])
    labelled = parts[Role.TRAIN].listing
    for name, path in paths.items():
        listing = reader.shifted(path, reader.labelled.classes)
        # A value that independent samples share is a category, and no sample.
        seen, times = np.unique(labelled.source.contents[fitted], return_counts=True)
        is_unseen = ~np.isin(listing.source.contents, seen if kind.equal_samples_are_copies else seen[times == 1])
        if not len(rows := listing.rows[(np.isin(listing.names, classes) & is_unseen)[listing.rows]]):
            raise BenchError(
                f"--shifted {path} holds no readable {own.noun} of the trained classes that is not also a training or "
                "validation one. Give another."
            )
        yield Role.shifted(name), Part(plain_name(path), listing, rows)


def _unused(parts: Mapping[Role, Part], held: Sequence[str]) -> dict[str, str]:
    """The samples that are in no set, for being near-copies."""
    unused: dict[str, str] = {}
    for listing in dict.fromkeys(part.listing for part in parts.values()):
        used = np.concatenate([part.rows for part in parts.values() if part.listing is listing])
        rows = np.setdiff1d(listing.rows, used)
        unused |= {listing.source.name(row): _LEAKED for row in rows[~np.isin(listing.names[rows], list(held))]}
    return unused


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Each under as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(paths))
    for depth in itertools.count(1):
        names = ["/".join(plain_name(Path(part)) for part in path.parts[-depth:]) for path in paths]
        if len({*names, HELD_OUT}) > len(names) or depth > max(len(path.parts) for path in paths):
            break
    return dict(zip(names, paths, strict=True))


def _sets(
    parts: Mapping[Role, Part], classes: np.ndarray, kind: InputKind, shape: Shape, cache: SetCache
) -> dict[Role, SampleSet]:
    sets = {}
    for role, part in parts.items():
        labels = np.full(len(part.rows), -1) if role.is_ood else np.searchsorted(classes, part.names)
        groups = part.units if part.listing.is_grouped and role.stage != Role.TRAIN else None
        sets[role] = replace(part.listing.source.to_set(cache, part.rows, labels, shape, groups), kind=kind.name)
    return sets


def _about(role: Role, part: Part, sets: Mapping[Role, SampleSet]) -> SetInfo:
    others = (Role.aside(role.ood_set), Role.ood_calibration(role.ood_set))
    aside = sum(sets[each].count for each in others if role.ood_set and each in sets)
    caveat = f"{aside:,} more are set aside to choose the recommended row or to back a bound, and are not tested on"
    return SetInfo(part.origin, sets[role].count, sets[role].fingerprint, caveat if aside else "")


def _skipped(skipped: Mapping[str, str], noun: str) -> list[str]:
    kinds = {
        NO_LABEL: ("row", " with no label"),
        MISSING_FILE: ("row", " whose file is missing"),
        NO_FILE: ("row", " with no file"),
        _LEAKED: (noun, " with a near-copy in another set"),
    }
    counts = Counter(kinds.get(cause, ("unreadable file", "")) for cause in skipped.values())
    parts = [counted(count, kind) + cause for (kind, cause), count in counts.items()]
    return [f"Skipped {listed(parts)}."] if parts else []
