"""From a pair's declaration to its prepared image sets."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError, listed
from bench.core.pair import Images, Pair
from bench.core.recipe import IMAGE_SIZE
from bench.data import splits
from bench.data.bundles import Bundle
from bench.data.folder import DataFolder
from bench.data.info import OOD_TEST, DataInfo, SetInfo
from bench.data.sets import ImageSet, Shape, prepare
from bench.data.sources import SOURCES


@dataclass(frozen=True)
class PairData:
    info: DataInfo
    sets: Mapping[str, ImageSet]

    @classmethod
    def of(cls, name: str, shape: Shape, classes: int, sets: Mapping[str, ImageSet]) -> "PairData":
        """Sets that come from no publisher's source."""
        infos = {role: SetInfo(name, each.count, each.fingerprint, "") for role, each in sets.items()}
        return cls(DataInfo(name, name, "", shape, classes, infos, []), sets)

    def without_tests(self) -> "PairData":
        """All that tuning is given."""
        sets = {role: each for role, each in self.sets.items() if not role.startswith("test")}
        return PairData(replace(self.info, sets={role: self.info.sets[role] for role in sets}, overlaps=[]), sets)


def roles_of(pair: type[Pair]) -> dict[str, Images]:
    roles = {"train": pair.train, "val": pair.train, "test": pair.test}
    optional = {"train-ood": pair.train_ood, "val-ood": pair.val_ood}
    roles |= {role: images for role, images in optional.items() if images is not None}
    return roles | {OOD_TEST + name: images for name, images in pair.test_ood.items()}


def downloads_for(pair: type[Pair], folder: DataFolder) -> list[str]:
    """The splits that `load_pair` would download."""
    absent = (images for images in roles_of(pair).values() if _local_split(pair, images, folder) is None)
    return list(dict.fromkeys(f"{images.source} ({images.split})" for images in absent))


def load_pair(pair: type[Pair], folder: DataFolder, size: int = IMAGE_SIZE) -> PairData:
    """Downloads, bundles and resizes whatever is missing."""
    roles = roles_of(pair)
    served = {role: _local_split(pair, images, folder) or images.split for role, images in roles.items()}
    bundles = {role: folder.bundle(images.source, served[role]) for role, images in roles.items()}
    rows = _rows(pair, roles, bundles)
    classes = _classes(pair, bundles, rows)
    shape = (bundles["train"].channels, size, size)
    sets, infos = {}, {}
    for role, images in roles.items():
        bundle, known = bundles[role], bundles[role].labels[rows[role]]
        labels = np.full(len(known), -1) if "ood" in role else np.searchsorted(classes, known)
        sets[role] = made = prepare(folder.prepared, bundle, rows[role], labels, shape)
        caveat = _caveat(images, served[role], bundle)
        infos[role] = SetInfo(_origin(images, served[role]), made.count, made.fingerprint, caveat)
    label, names = sized_label(pair.label or pair.name, size), list(map(str, classes))
    return PairData(DataInfo(pair.name, label, pair.note, shape, len(classes), infos, overlaps(sets), names), sets)


def sized_label(label: str, size: int) -> str:
    return label + f" at {size}×{size}" * (size != IMAGE_SIZE)


def sketch_pair(pair: type[Pair], size: int = IMAGE_SIZE) -> PairData:
    """A pair by its official sizes, for a dry run that must not download it. No stored result matches it."""
    sets: dict[str, ImageSet] = {}
    for role, images in roles_of(pair).items():
        official = SOURCES[images.source].sizes.get(images.split, 0) if images.source in SOURCES else 0
        share = {"train": 1 - splits.VALIDATION_SHARE, "val": splits.VALIDATION_SHARE}.get(role, 1)
        count = round(official * share * (len(images.classes) / 10 if images.classes else 1))
        count = min(count, sets[_counterpart(role)].count) if "ood" in role else count
        sets[role] = ImageSet(Path(), count, f"absent {pair.name} {role}")
    return PairData.of(pair.name, (1 if "mnist" in pair.train.source else 3, size, size), 10, sets)


def _local_split(pair: type[Pair], images: Images, folder: DataFolder) -> str | None:
    # A stand-in must not be a split that the pair already uses: validation OOD would become its test OOD.
    uses = {each.split for each in roles_of(pair).values() if each.source == images.source}
    ood_only = images.source not in (pair.train.source, pair.test.source) and len(uses) == 1
    return folder.local_split(images, ood_only=ood_only)


def _counterpart(role: str) -> str:
    return role.partition("-ood")[0]


def _rows(pair: type[Pair], roles: Mapping[str, Images], bundles: Mapping[str, Bundle]) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    for role, images in roles.items():
        labels = bundles[role].labels
        wanted = np.unique(labels) if images.classes is None else list(images.classes)
        if absent := sorted(set(wanted) - set(np.unique(labels))):
            raise BenchError(
                f"the pair {pair.name!r} asks for the label {listed(map(str, absent))}, which {bundles[role].path} "
                "does not have. Correct its `classes`."
            )
        chosen = np.flatnonzero(np.isin(labels, wanted))
        if role in ("train", "val"):
            chosen = chosen[splits.train_and_validation(labels[chosen])[role == "val"]]
        rows[role] = splits.cut(chosen, len(rows[_counterpart(role)])) if "ood" in role else chosen
        if not len(rows[role]):
            raise BenchError(f"the pair {pair.name!r} has no {role} images. Give each class at least three.")
    return rows


def _classes(pair: type[Pair], bundles: Mapping[str, Bundle], rows: Mapping[str, np.ndarray]) -> np.ndarray:
    trained, tested = (np.unique(bundles[role].labels[rows[role]]) for role in ("train", "test"))
    if len(trained) < 2:
        raise BenchError(f"the pair {pair.name!r} has one class to train on. A classifier needs at least two.")
    if len(unseen := np.setdiff1d(tested, trained)):
        raise BenchError(
            f"the pair {pair.name!r} tests on the label {listed(map(str, unseen))}, which its training set lacks. "
            "Give `train` and `test` the same classes."
        )
    return trained


def _origin(images: Images, split: str) -> str:
    labels = sorted(images.classes or ())
    is_span = len(labels) > 2 and labels[-1] - labels[0] == len(labels) - 1
    shown = f"{labels[0]}–{labels[-1]}" if is_span else ", ".join(map(str, labels))
    return f"{images.source} ({split}" + f"; label{'s' * (len(labels) > 1)} {shown}" * bool(labels) + ")"


def _caveat(images: Images, split: str, bundle: Bundle) -> str:
    official = SOURCES[images.source].sizes.get(images.split, 0) if images.source in SOURCES else 0
    parts = [
        f"partial, {bundle.shape[0]:,} images where the official set has {official:,}" * (bundle.shape[0] < official),
        f"it stands in for the {images.split} split" * (split != images.split),
        bundle.note.rstrip("."),
    ]
    return "; ".join(filter(None, parts))


def overlaps(sets: Mapping[str, ImageSet]) -> list[tuple[str, str, int]]:
    hashes = {role: each.hashes() for role, each in sets.items()}
    counts = ((a, b, int(np.isin(hashes[b], hashes[a]).sum())) for a, b in itertools.combinations(sets, 2))
    return [each for each in counts if each[2]]
