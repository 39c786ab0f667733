"""From a pair's declaration to its prepared image sets."""

import itertools
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import counted, listed, plural
from bench.core.pair import Images, Pair, TextPair
from bench.core.roles import Role
from bench.data import openood, splits
from bench.data.bundles import Bundle
from bench.data.download import DownloadError
from bench.data.folder import DataFolder
from bench.data.image_lists import AbsentSet, ImageList
from bench.data.info import DataInfo, SetInfo
from bench.data.kinds import InputKind
from bench.data.kinds.images import ImageKind
from bench.data.resizing import IMAGE_SIZE, Resize
from bench.data.sets import SampleSet, Shape
from bench.data.sources import CLASS_TITLES, SOURCES, official_size
from bench.data.text_pairs import absent_files

DRAWN_FROM_TEST = (
    "The given weights have seen the training images, so the validation images are a fifth of the test images, "
    "and are not tested on."
)
_USUAL_LIST = 10_000
_FITTING = (Role.TRAIN, Role.VAL)
Opened = Bundle | ImageList


@dataclass(frozen=True)
class PairData:
    info: DataInfo
    sets: Mapping[Role, SampleSet]
    is_placeholder: bool = False
    """Whether its sets have only a size."""
    second_fit: "PairData | None" = None
    """The same data without some classes, whose validation samples are then OOD."""

    @classmethod
    def of(cls, name: str, kind: InputKind, shape: Shape, classes: int, sets: Mapping[Role, SampleSet]) -> "PairData":
        """Sets that come from no publisher's source."""
        infos = {role: SetInfo(name, each.count, each.fingerprint, "") for role, each in sets.items()}
        return cls(DataInfo(name, name, "", shape, classes, infos, [], kind=kind), sets)

    @cached_property
    def lacks_classes(self) -> bool:
        """Whether a class has no training sample, as where a given model knows more classes than the data has."""
        return self.info.is_own and 0 < len(np.unique(self.sets[Role.TRAIN].labels())) < self.info.classes

    def without_calibration(self) -> "PairData":
        """The data that a study gets, which exports nothing."""
        sets = {role: each for role, each in self.sets.items() if role.stage != Role.CALIBRATION}
        overlaps = [each for each in self.info.overlaps if set(each[:2]) <= set(sets)]
        return PairData(replace(self.info, sets={role: self.info.sets[role] for role in sets}, overlaps=overlaps), sets)

    def without_tests(self) -> "PairData":
        """The data that tuning gets."""
        sets = {role: each for role, each in self.sets.items() if role.stage in _FITTING}
        return PairData(replace(self.info, sets={role: self.info.sets[role] for role in sets}, overlaps=[]), sets)


def roles_of(pair: type[Pair], *, train_seen: bool = False) -> dict[Role, Images]:
    roles = {
        Role.TRAIN: pair.train,
        Role.VAL: pair.val or (pair.test if train_seen else pair.train),
        Role.TEST: pair.test,
    }
    optional = {Role.CALIBRATION: pair.calibration, Role.TRAIN_OOD: pair.train_ood, Role.VAL_OOD: pair.val_ood}
    roles |= {role: images for role, images in optional.items() if images is not None}
    roles |= {Role.ood_test(name): images for name, images in pair.test_ood.items()}
    return roles | {Role.shifted(name): images for name, images in pair.shifted.items()}


def downloads_for(pair: type[Pair], folder: DataFolder) -> list[str]:
    """The splits that `load_pair` would download."""
    if issubclass(pair, TextPair):
        return absent_files(pair, folder)
    needed = filter(None, [*roles_of(pair).values(), pair.shifted_from])
    absent = (images for images in needed if _local_split(pair, images, folder) is None)
    return list(dict.fromkeys(images.image_list or f"{images.source} ({images.split})" for images in absent))


def load_pair(
    pair: type[Pair], folder: DataFolder, resize: Resize | None = None, *, train_seen: bool = False
) -> PairData:
    """Downloads, bundles and resizes whatever is missing. `train_seen` says that given weights have seen `train`.

    Where listed training images cannot be had, that set is an `AbsentSet`, since many rows never read it.
    """
    resize, roles = resize or Resize(pair.image_size, pair.crop), roles_of(pair, train_seen=train_seen)
    served = {role: _local_split(pair, images, folder) for role, images in roles.items()}
    sources = {role: folder.open(images, served[role]) for role, images in roles.items()}
    faults = {role: fault for role, each in sources.items() if (fault := _missing_files(each))}
    for role in (role for role in faults if role != Role.TRAIN):
        raise DownloadError(faults[role])
    for path in dict.fromkeys(each.path for each in sources.values() if isinstance(each, Bundle) and each.is_dim):
        folder.say(f"note: the pixels of {path} have only a 255th of the usual range, so they are multiplied by 255.")
    divided = None if pair.val else Role.TEST if train_seen else Role.TRAIN
    rows = _rows(pair, roles, sources, divided)
    classes = _classes(pair, sources, rows)
    channels = max(each.channels for role, each in sources.items() if role == Role.TRAIN or isinstance(each, ImageList))
    originals = pair.shifted_from and folder.open(pair.shifted_from, _local_split(pair, pair.shifted_from, folder))
    is_mixed = any(isinstance(each, Bundle) for each in (*sources.values(), originals))

    def made(source: Opened, role: Role, chosen: np.ndarray) -> SampleSet:
        labels = np.full(len(chosen), -1) if role.is_ood else np.searchsorted(classes, source.labels[chosen])
        if isinstance(source, ImageList) and role in faults:
            return source.without_files(folder.prepared, labels, resize.size, faults[role])
        if isinstance(source, ImageList):
            return source.to_set(folder.prepared, chosen, labels, resize, hash_pixels=is_mixed)
        votes = source.votes() if role.shift else None
        votes = None if votes is None else votes[chosen][:, classes]
        return source.to_set(folder.prepared, chosen, labels, channels, resize, votes=votes)

    sets, infos = dict[Role, SampleSet](), {}
    # Each set is made after those whose images it must not have.
    for role in sorted(roles, key=lambda role: role.stage not in _FITTING):
        source = sources[role]
        searched = _aligned(originals, source) if originals and role.shift else source
        whole = made(searched, role, rows[role])
        unseen, left_out = _unseen(pair, role, whole, sets)
        sets[role] = whole if unseen.all() and searched is source else made(source, role, rows[role][unseen])
        infos[role] = _about(role, roles[role], served[role] or roles[role].split, source, sets[role], left_out)
    sets, infos = {role: sets[role] for role in roles}, {role: infos[role] for role in roles}
    label = sized_label(pair.label or pair.name, resize.size, pair.image_size)
    note = f"{pair.note} {DRAWN_FROM_TEST}".strip() if divided == Role.TEST else pair.note
    info = DataInfo(
        pair.name,
        label,
        note,
        (channels, resize.size, resize.size),
        len(classes),
        infos,
        overlaps(sets),
        list(map(str, classes)),
        [dict(enumerate(CLASS_TITLES.get(pair.train.source, ()))).get(each, str(each)) for each in classes],
        groups={name: list(each) for name, each in pair.groups.items()},
        kind=ImageKind(**asdict(resize)),
        of_paper=pair.of_paper,
    )
    return PairData(info, sets)


def _missing_files(source: Opened) -> str:
    """The cause and the fix, if it lists a file that is not there."""
    name = next(source.missing(), "") if isinstance(source, ImageList) else ""
    return name and f"the list {source.path.name} names {name}, which is missing. {openood.advice(name)}"


def outline_without_train(pair: type[Pair], folder: DataFolder, size: int, *, download: bool) -> PairData | None:
    """If the training images cannot be had, a placeholder that says so. It takes no other set's download or reading."""
    split = _local_split(pair, pair.train, folder)
    if not pair.train.image_list or not (split or download):
        return None
    if not (fault := _missing_files(train := folder.open(pair.train, split))):
        return None
    data, classes = placeholder_pair(pair, size), len(pair.train.classes or np.unique(train.labels))
    absent = AbsentSet(Path(), len(train.labels), data.sets[Role.TRAIN].fingerprint, size, fault)
    return replace(data, info=replace(data.info, classes=classes), sets={**data.sets, Role.TRAIN: absent})


def sized_label(label: str, size: int, usual: int = IMAGE_SIZE) -> str:
    return label if size == usual else f"{label} at {size}×{size}"


def placeholder_pair(pair: type[Pair], size: int = IMAGE_SIZE) -> PairData:
    """A pair by its official sizes, for a dry run that must not download it. No stored result matches it."""
    sets: dict[Role, SampleSet] = {}
    shares = {} if pair.val else {Role.TRAIN: 1 - splits.VALIDATION_SHARE, Role.VAL: splits.VALIDATION_SHARE}
    for role, images in roles_of(pair).items():
        official = official_size(images.source, images.split) or (_USUAL_LIST if images.image_list else 0)
        count = round(official * shares.get(role, 1) * (len(images.classes) / 10 if images.classes else 1))
        count = min(count, sets[role.stage].count) if role.is_ood and not pair.whole_ood else count
        sets[role] = SampleSet(Path(), count, f"absent {pair.name} {role}")
    data = PairData.of(pair.name, ImageKind(size), (1 if "mnist" in pair.train.source else 3, size, size), 10, sets)
    return replace(data, info=replace(data.info, of_paper=pair.of_paper), is_placeholder=True)


def _local_split(pair: type[Pair], images: Images, folder: DataFolder) -> str | None:
    # A stand-in must not be a split that the pair already uses: validation OOD would become its test OOD.
    uses = {each.split for each in roles_of(pair).values() if each.source == images.source}
    ood_only = images.source not in (pair.train.source, pair.test.source) and len(uses) == 1
    ood_only &= images not in (pair.val, pair.calibration, pair.shifted_from, *pair.shifted.values())
    return folder.local_split(images, ood_only=ood_only)


def _rows(
    pair: type[Pair], roles: Mapping[Role, Images], sources: Mapping[Role, Opened], divided: Role | None
) -> dict[Role, np.ndarray]:
    """`divided` is the set that the validation images are drawn from."""
    rows: dict[Role, np.ndarray] = {}
    for role, images in roles.items():
        labels = sources[role].labels
        wanted = np.unique(labels) if images.classes is None else list(images.classes)
        if absent := sorted(set(wanted) - set(np.unique(labels))):
            raise BenchError(
                f"the pair {pair.name!r} asks for the label {listed(map(str, absent))}, which {sources[role].path} "
                "does not have. Correct its `classes`."
            )
        chosen = np.flatnonzero(np.isin(labels, wanted))
        if divided and role in (divided, Role.VAL):
            train, val = splits.train_and_validation(labels[chosen])
            chosen = chosen[val if role == Role.VAL else train]
        rows[role] = splits.cut(chosen, len(rows[role.stage])) if role.is_ood and not pair.whole_ood else chosen
        if not len(rows[role]):
            raise BenchError(f"the pair {pair.name!r} has no {role} images. Give each class at least three.")
    return rows


def _classes(pair: type[Pair], sources: Mapping[Role, Opened], rows: Mapping[Role, np.ndarray]) -> np.ndarray:
    trained, *others = (np.unique(sources[role].labels[rows[role]]) for role in rows if not role.is_ood)
    if len(trained) < 2:
        raise BenchError(f"the pair {pair.name!r} has one class to train on. A classifier needs at least two.")
    if len(unseen := np.setdiff1d(np.concatenate(others), trained)):
        raise BenchError(
            f"the pair {pair.name!r} tests on the label {listed(map(str, unseen))}, which its training set lacks. "
            "Give `train`, `val`, `test` and `shifted` the same classes."
        )
    return trained


def _origin(images: Images, split: str) -> str:
    labels = sorted(images.classes or ())
    is_span = len(labels) > 2 and not isinstance(labels[0], str) and labels[-1] - labels[0] == len(labels) - 1
    shown = f"{labels[0]}–{labels[-1]}" if is_span else ", ".join(map(str, labels))
    subset = f"; {plural('label', len(labels))} {shown}" if labels else ""
    return f"{images.source} ({split}{subset})"


def _about(role: Role, images: Images, split: str, source: Opened, made: SampleSet, left_out: str) -> SetInfo:
    if isinstance(source, ImageList):
        caveat = "its images were not in the data folder" if isinstance(made, AbsentSet) else left_out
        origin = f"OpenOOD's list {images.image_list}"
        return SetInfo(origin, made.count, made.fingerprint, caveat, is_openood_list=True)
    caveats = []
    if source.shape[0] < (official := official_size(images.source, images.split)):
        caveats.append(f"partial, {source.shape[0]:,} images where the official set has {official:,}")
    if split != images.split:
        caveats.append(f"it stands in for the {images.split} split")
    credit = f"by {SOURCES[images.source].credit}" if role.shift and images.source in SOURCES else ""
    caveat = "; ".join(filter(None, [*caveats, source.note.rstrip("."), left_out, credit]))
    return SetInfo(images.source if role.shift else _origin(images, split), made.count, made.fingerprint, caveat)


def _aligned(originals: Opened, shifted: Opened) -> Opened:
    """The originals, once it is known that the shifted set follows them row by row."""
    if not np.array_equal(originals.labels, shifted.labels):
        raise BenchError(
            f"{shifted.path} is not made from {originals.path} row by row, since their labels differ. Replace the "
            "one that is not the published set, or correct the pair's `shifted_from`."
        )
    return originals


def _unseen(
    pair: type[Pair], role: Role, images: SampleSet, earlier: Mapping[Role, SampleSet]
) -> tuple[np.ndarray, str]:
    """A mask of the images that no model was fitted on or chosen by, and what to say of the others."""
    if pair.keeps_copies:
        seen = [Role.VAL] if role.shift else []
    elif role.stage in _FITTING:
        seen = [Role.TRAIN] if role == Role.VAL else []
    else:
        seen = [each for each in earlier if each.stage in _FITTING]
    shared = {other: np.isin(images.hashes(), earlier[other].hashes()) for other in seen}
    if not (others := listed((other for other in shared if shared[other].any()), "or")):
        return np.ones(images.count, bool), ""
    if (is_seen := np.any(list(shared.values()), 0)).all():
        fix = "Give it others." if role.shift else "Give it others, or set `keeps_copies = True` if that is meant."
        raise BenchError(f"in the pair {pair.name!r}, every image of {role} is also in {others}. {fix}")
    return ~is_seen, f"without {counted(int(is_seen.sum()), 'image')} also found in {others}"


def overlaps(sets: Mapping[Role, SampleSet]) -> list[tuple[Role, Role, int]]:
    hashes = {role: each.hashes() for role, each in sets.items() if not role.shift}
    counts = ((a, b, int(np.isin(hashes[b], hashes[a]).sum())) for a, b in itertools.combinations(hashes, 2))
    return [each for each in counts if each[2]]
