"""From a pair's declaration to its prepared image sets."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import listed, plural
from bench.core.pair import Images, Pair
from bench.core.roles import Role
from bench.data import splits
from bench.data.bundles import Bundle
from bench.data.folder import DataFolder
from bench.data.image_lists import ImageList, StreamedSet
from bench.data.info import DataInfo, SetInfo
from bench.data.resizing import IMAGE_SIZE, Resize
from bench.data.sets import ImageSet, Shape, prepare
from bench.data.sources import SOURCES

DRAWN_FROM_TEST = (
    "The given weights have seen the training images, so the validation images are a fifth of the test images, "
    "and are not tested on."
)
_USUAL_LIST = 10_000
Opened = Bundle | ImageList


@dataclass(frozen=True)
class PairData:
    info: DataInfo
    sets: Mapping[Role, ImageSet]
    is_placeholder: bool = False
    """Whether its sets have only a size."""
    second_fit: "PairData | None" = None
    """The same data without some classes, whose validation samples are then OOD."""

    @classmethod
    def of(cls, name: str, shape: Shape, classes: int, sets: Mapping[Role, ImageSet]) -> "PairData":
        """Sets that come from no publisher's source."""
        infos = {role: SetInfo(name, each.count, each.fingerprint, "") for role, each in sets.items()}
        return cls(DataInfo(name, name, "", shape, classes, infos, []), sets)

    def without_tests(self) -> "PairData":
        """The data that tuning gets."""
        sets = {role: each for role, each in self.sets.items() if role.stage in (Role.TRAIN, Role.VAL)}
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
    absent = (images for images in roles_of(pair).values() if _local_split(pair, images, folder) is None)
    return list(dict.fromkeys(images.image_list or f"{images.source} ({images.split})" for images in absent))


def load_pair(
    pair: type[Pair], folder: DataFolder, resize: Resize | None = None, *, train_seen: bool = False
) -> PairData:
    """Downloads, bundles and resizes whatever is missing. `train_seen` says that given weights have seen `train`."""
    resize, roles = resize or Resize(pair.image_size, pair.crop), roles_of(pair, train_seen=train_seen)
    served = {role: _local_split(pair, images, folder) for role, images in roles.items()}
    sources = {role: folder.open(images, served[role]) for role, images in roles.items()}
    for path in dict.fromkeys(
        each.path for each in sources.values() if isinstance(each, Bundle) and each.is_nearly_black
    ):
        folder.say(f"warning: the pixels of {path} are only 0 and 1, but the range is 0 to 255. Multiply them by 255.")
    divided = None if pair.val else Role.TEST if train_seen else Role.TRAIN
    rows = _rows(pair, roles, sources, divided)
    classes = _classes(pair, sources, rows)
    channels = max(each.channels for role, each in sources.items() if role == Role.TRAIN or isinstance(each, ImageList))
    sets, infos = dict[Role, ImageSet](), {}
    for role, images in roles.items():
        source, known, split = sources[role], sources[role].labels[rows[role]], served[role] or images.split
        labels = np.full(len(known), -1) if role.is_ood else np.searchsorted(classes, known)
        if isinstance(source, ImageList):
            made, origin, caveat = (
                source.to_set(folder.prepared, rows[role], labels, resize),
                f"OpenOOD's list {images.image_list}",
                "",
            )
        elif role.shift:
            made, left_out = _shifted(folder, source, rows[role], classes, channels, resize, sets[Role.VAL])
            credit = f"by {SOURCES[images.source].credit}" if images.source in SOURCES else ""
            origin, caveat = images.source, "; ".join(filter(None, [_caveat(images, split, source), left_out, credit]))
        else:
            made = prepare(folder.prepared, source, rows[role], labels, channels, resize)
            origin, caveat = _origin(images, split), _caveat(images, split, source)
        sets[role], infos[role] = made, SetInfo(origin, made.count, made.fingerprint, caveat)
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
    )
    return PairData(replace(info, groups={name: list(each) for name, each in pair.groups.items()}, resize=resize), sets)


def sized_label(label: str, size: int, usual: int = IMAGE_SIZE) -> str:
    return label if size == usual else f"{label} at {size}×{size}"


def placeholder_pair(pair: type[Pair], size: int = IMAGE_SIZE) -> PairData:
    """A pair by its official sizes, for a dry run that must not download it. No stored result matches it."""
    sets: dict[Role, ImageSet] = {}
    for role, images in roles_of(pair).items():
        official = SOURCES[images.source].sizes.get(images.split, 0) if images.source in SOURCES else 0
        official = official or (_USUAL_LIST if images.image_list else 0)
        share = (
            1 if pair.val else {Role.TRAIN: 1 - splits.VALIDATION_SHARE, Role.VAL: splits.VALIDATION_SHARE}.get(role, 1)
        )
        count = round(official * share * (len(images.classes) / 10 if images.classes else 1))
        count = min(count, sets[role.stage].count) if role.is_ood and not pair.whole_ood else count
        sets[role] = ImageSet(Path(), count, f"absent {pair.name} {role}")
    data = PairData.of(pair.name, (1 if "mnist" in pair.train.source else 3, size, size), 10, sets)
    return replace(data, is_placeholder=True)


def _local_split(pair: type[Pair], images: Images, folder: DataFolder) -> str | None:
    # A stand-in must not be a split that the pair already uses: validation OOD would become its test OOD.
    uses = {each.split for each in roles_of(pair).values() if each.source == images.source}
    ood_only = images.source not in (pair.train.source, pair.test.source) and len(uses) == 1
    ood_only &= images not in (pair.val, pair.calibration, *pair.shifted.values())
    return folder.local_split(images, ood_only=ood_only)


def _rows(
    pair: type[Pair], roles: Mapping[Role, Images], bundles: Mapping[Role, Opened], divided: Role | None
) -> dict[Role, np.ndarray]:
    """`divided` is the set that the validation images are drawn from."""
    rows: dict[Role, np.ndarray] = {}
    for role, images in roles.items():
        labels = bundles[role].labels
        wanted = np.unique(labels) if images.classes is None else list(images.classes)
        if absent := sorted(set(wanted) - set(np.unique(labels))):
            raise BenchError(
                f"the pair {pair.name!r} asks for the label {listed(map(str, absent))}, which {bundles[role].path} "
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


def _classes(pair: type[Pair], bundles: Mapping[Role, Opened], rows: Mapping[Role, np.ndarray]) -> np.ndarray:
    trained, *others = (np.unique(bundles[role].labels[rows[role]]) for role in rows if not role.is_ood)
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


def _caveat(images: Images, split: str, bundle: Bundle) -> str:
    official = SOURCES[images.source].sizes.get(images.split, 0) if images.source in SOURCES else 0
    parts = []
    if bundle.shape[0] < official:
        parts.append(f"partial, {bundle.shape[0]:,} images where the official set has {official:,}")
    if split != images.split:
        parts.append(f"it stands in for the {images.split} split")
    return "; ".join(filter(None, [*parts, bundle.note.rstrip(".")]))


def _shifted(
    folder: DataFolder,
    bundle: Bundle,
    rows: np.ndarray,
    classes: np.ndarray,
    channels: int,
    resize: Resize,
    val: ImageSet,
) -> tuple[ImageSet, str]:
    """With its votes, and a caveat. A copy of the official test set may hold images that serve for validation here."""
    labels, votes = np.searchsorted(classes, bundle.labels[rows]), bundle.votes()
    fresh = ~np.isin(prepare(folder.prepared, bundle, rows, labels, channels, resize).hashes(), val.hashes())
    if not fresh.any():
        raise BenchError(f"the shifted set {bundle.path} has only validation images. Give others.")
    votes = None if votes is None else votes[rows[fresh]][:, classes]
    made = prepare(folder.prepared, bundle, rows[fresh], labels[fresh], channels, resize, votes)
    if isinstance(val, StreamedSet):
        return made, "it has not been searched for validation images"
    return made, "" if fresh.all() else f"without {(~fresh).sum():,} images that are in the validation set"


def overlaps(sets: Mapping[Role, ImageSet]) -> list[tuple[Role, Role, int]]:
    hashes = {role: each.hashes() for role, each in sets.items() if not role.shift}
    counts = ((a, b, int(np.isin(hashes[b], hashes[a]).sum())) for a, b in itertools.combinations(hashes, 2))
    return [each for each in counts if each[2]]
