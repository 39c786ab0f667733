"""From the user's data to a pair's sets."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import counted, listed, some
from bench.core.pair import Images, Pair
from bench.core.roles import Role
from bench.data.info import DataInfo, SetInfo
from bench.data.own import doubts
from bench.data.own.features import VectorReader
from bench.data.own.images import ImageReader
from bench.data.own.layout import plain_name
from bench.data.own.listing import Part
from bench.data.own.parts import HELD_OUT, ID_ROLES, held_out, held_part, id_parts, set_aside, units_of
from bench.data.own.request import OwnData
from bench.data.pairs import PairData, overlaps, sized_label
from bench.data.resizing import Resize
from bench.data.sets import ImageSet, SetCache, Shape

# A small set has few batches an epoch, so it gets smaller ones and as many epochs as this many steps take.
STEPS = 1500
# k-NN's time grows with the product of the sets' sizes, and its export with the training set's.
_MOST_VECTORS_TO_DERIVE = 50_000
Reader = ImageReader | VectorReader


@dataclass(frozen=True)
class OwnPair:
    pair: type[Pair]
    data: PairData
    parts: Mapping[Role, Part]
    skipped: Mapping[str, str]
    warnings: Sequence[str]
    cache: SetCache

    def lines(self) -> Iterator[dict[str, str]]:
        """Each sample with its class and its set, in the sets' order; then those that were skipped, with the cause."""
        for role, part in self.parts.items():
            for place, name in enumerate(part.names.tolist()):
                yield {"file": part.name(place), "class": name, "set": role, "note": ""}
        yield from ({"file": name, "class": "", "set": "skipped", "note": why} for name, why in self.skipped.items())

    def summary(self) -> str:
        """What was read, so that a wrong folder or a misnamed column shows at once."""
        info, listing = self.data.info, self.parts[Role.TRAIN].listing
        groups = (
            "no groups" if listing.groups is None else counted(len(np.unique(units_of(listing)[listing.rows])), "group")
        )
        sizes = ", ".join(f"{each.count:,} {role}" for role, each in info.sets.items())
        width = f" of {counted(info.shape[0], 'value')}" if info.vectors else ""
        return f"{info.pair}: the classes {some(info.class_names, 10)}; {groups}; {info.noun}s{width}: {sizes}."

    def with_second_fit(self, data: PairData) -> PairData:
        """Where no OOD samples can choose a row, a third of the classes stand in for them, in a fit without those."""
        info, (train, val) = data.info, (self.parts[role] for role in ID_ROLES[:2])
        if info.classes < 3 or info.can_choose_by_ood:
            return data
        classes, present = np.array(info.class_names), np.unique(val.names)
        held = np.sort(np.random.RandomState(0).permutation(present)[: info.classes // 3])
        kept = {Role.TRAIN: ~np.isin(train.names, held), Role.VAL: ~np.isin(val.names, held)}
        if not kept[Role.VAL].any():
            return data
        parts = {role: replace(self.parts[role], rows=self.parts[role].rows[each]) for role, each in kept.items()}
        parts[Role.aside(HELD_OUT)] = replace(val, rows=val.rows[~kept[Role.VAL]])
        sets = _sets(parts, np.setdiff1d(classes, held), info.shape, self.cache)
        second = PairData.of(
            f"{info.pair} without {some(held.tolist(), 2)}", info.shape, len(classes) - len(held), sets
        )
        second = replace(second, info=replace(second.info, vectors=info.vectors, derived_from=info.derived_from))
        return replace(data, info=replace(info, held_from_second_fit=held.tolist()), second_fit=second)


def load_own(
    own: OwnData,
    resize: Resize,
    cache: SetCache,
    *,
    train_seen: bool = False,
    trains_network: bool = True,
    further_classes: Sequence[str] = (),
) -> OwnPair:
    """`train_seen` says that a given model has seen the training split, and `trains_network` that it is not used as
    it is. `further_classes` are those that it can answer, though no sample has them."""
    reader = VectorReader(own, cache) if own.is_vectors else ImageReader(own, resize, cache)
    held = held_out(own, reader.labelled.classes)
    parts = id_parts(own, reader.labelled, held, train_seen=train_seen)
    shape, remarks = reader.shape(parts[Role.TRAIN]), list[str]()
    further = [*further_classes, *(reader.vectors.logits if reader.vectors else ())]
    classes = np.union1d(parts[Role.TRAIN].names, np.array(further, str))
    if held:
        tested, aside, lost = held_part(own, held, parts)
        parts |= {Role.ood_test(HELD_OUT): tested, Role.aside(HELD_OUT): aside}
        remarks += [f"Left out for being in training groups: {counted(lost, f'held-out {own.noun}')}."] if lost else []
    parts = {role: each for role, each in (parts | dict(_other_parts(own, reader, classes))).items() if len(each.rows)}
    sets = _sets(parts, classes, shape, cache)
    listings = dict.fromkeys(part.listing for part in parts.values())
    skipped = {name: cause for each in listings for name, cause in each.skipped.items()}
    remarks += [
        *(text for each in listings for text in each.remarks),
        *doubts.remarks(own, parts, train_seen=train_seen),
    ]
    title = f"{own.name} without {listed(held)}" if held else own.name
    info = DataInfo(
        own.name,
        title if own.is_vectors else sized_label(title, resize.size),
        " ".join([*_skipped(skipped), *remarks]),
        shape,
        len(classes),
        {role: _about(own, role, part, sets) for role, part in parts.items()},
        overlaps(sets),
        classes.tolist(),
        resize=None if own.is_vectors else resize,
        vectors=reader.vectors,
        white_level=getattr(reader, "white_level", None),
        derived_from=_MOST_VECTORS_TO_DERIVE if own.is_vectors else None,
        is_own=True,
    )
    data, named = PairData(info, sets), [f"{name} ({cause})" for name, cause in skipped.items()]
    warnings = [f"{each} They are {some(named, 10)}." for each in _skipped(skipped)]
    warnings += [*reader.labelled.warnings, *doubts.warnings(own, parts, data), *remarks]
    warnings += info.shift_caveats([role.shift for role in parts if role.shift])
    settings = recipe_for(sets[Role.TRAIN].count, vectors=own.is_vectors)
    settings |= {"backbone": "linear"} if reader.vectors and reader.vectors.logits else {}
    return OwnPair(declared(own, settings), data, parts, skipped, warnings, cache)


def recipe_for(count: int, *, vectors: bool = False) -> dict[str, object]:
    batch = min(1024 if vectors else 256, max(32, 2 ** int(math.log2(max(1, count // 32)))))
    epochs = max(10 if vectors else 30, math.ceil(STEPS / math.ceil(count / batch)))
    return {"batch_size": batch, "epochs": epochs, "gan.width": 8, "gan.epochs": epochs, "gan.batch_size": batch}


def declared(own: OwnData, settings: Mapping[str, object] | None = None) -> type[Pair]:
    """What rows are resolved against. `Images` only says that such a set exists."""
    settings = ({"backbone": "skip-mlp"} if own.is_vectors else {}) | dict(settings or {})
    attributes = {"name": own.name, "settings": settings, "train_ood": own.train_ood and Images(own.name, "")}
    return type("OwnPair", (Pair,), attributes)


def _other_parts(own: OwnData, reader: Reader, classes: np.ndarray) -> Iterator[tuple[Role, Part]]:
    optional = {Role.TRAIN_OOD: own.train_ood, Role.VAL_OOD: own.val_ood}
    paths = {role: reader.checked(path, f"--{role}") for role, path in optional.items() if path}
    tested = [reader.checked(path, "--ood") for path in own.ood]
    paths |= {Role.ood_test(name): path for name, path in _named(tested).items()}
    for role, path in paths.items():
        if reader.is_labelled(path):
            raise BenchError(
                f"{path} is given as OOD, but its {own.noun}s are also ID ones. Give others, or use --hold-out CLASS "
                "to treat a class as OOD."
            )
        if not role.ood_set and any(path.is_relative_to(each) or each.is_relative_to(path) for each in tested):
            raise BenchError(
                f"{path} is given as --{role} and as --ood, so test data would leak into training. Separate them."
            )
    for role, path in paths.items():
        listing = reader.unlabelled(path)
        aside = set_aside(listing, listing.rows) & bool(role.ood_set and not own.val_ood)
        yield role, Part(plain_name(path), listing, listing.rows[~aside])
        if aside.any():
            yield Role.aside(role.ood_set), Part(plain_name(path), listing, listing.rows[aside])
    for name, path in _named([reader.checked(path, "--shifted") for path in own.shifted]).items():
        listing = reader.shifted(path, reader.labelled.classes)
        # A held-out class is left out.
        if not len(rows := listing.rows[np.isin(listing.names[listing.rows], classes)]):
            raise BenchError(f"--shifted {path} holds no readable {own.noun} of the trained classes. Give another.")
        yield Role.shifted(name), Part(plain_name(path), listing, rows)


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Each under as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(paths))
    for depth in itertools.count(1):
        names = ["/".join(plain_name(Path(part)) for part in path.parts[-depth:]) for path in paths]
        if len({*names, HELD_OUT}) > len(names) or depth > max(len(path.parts) for path in paths):
            break
    return dict(zip(names, paths, strict=True))


def _sets(parts: Mapping[Role, Part], classes: np.ndarray, shape: Shape, cache: SetCache) -> dict[Role, ImageSet]:
    sets = {}
    for role, part in parts.items():
        labels = np.full(len(part.rows), -1) if role.is_ood else np.searchsorted(classes, part.names)
        # The bound on the errors must know which samples are not independent.
        is_grouped = part.listing.groups is not None and role in (Role.VAL, Role.TEST)
        groups = np.unique(units_of(part.listing)[part.rows], return_inverse=True)[1] if is_grouped else None
        sets[role] = part.listing.source.to_set(cache, part.rows, labels, shape, groups)
    return sets


def _about(own: OwnData, role: Role, part: Part, sets: Mapping[Role, ImageSet]) -> SetInfo:
    made, caveat = sets[role], ""
    if role.shift and (seen := sum(np.isin(made.hashes(), sets[each].hashes()).sum() for each in ID_ROLES[:2])):
        caveat = f"{seen:,} of its {own.noun}s are also training or validation {own.noun}s"
    elif role.ood_set and Role.aside(role.ood_set) in sets:
        count = sets[Role.aside(role.ood_set)].count
        caveat = f"{count:,} more are set aside to choose the recommended row, and are not tested on"
    return SetInfo(part.origin, made.count, made.fingerprint, caveat)


def _skipped(skipped: Mapping[str, str]) -> list[str]:
    kinds = {"no label": "with no label", "no such file": "whose file is missing", "no file is named": "with no file"}
    counts = Counter(kinds.get(cause, "") for cause in skipped.values())
    parts = [f"{counted(n, 'row')} {kind}" if kind else counted(n, "unreadable file") for kind, n in counts.items()]
    return [f"Skipped {listed(parts)}."] if parts else []
