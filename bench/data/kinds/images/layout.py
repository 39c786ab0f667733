"""Finds the classes and splits in a user's folder of images."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.common.errors import BenchError
from bench.common.files import plain_name
from bench.common.words import canonical, listed, some
from bench.core.roles import Role
from bench.data.image_files import visible
from bench.data.own.columns import SPLITS
from bench.data.own.spellings import plain_number

# As one word of a longer name, such as training_set, seg_test or val2017, these count too.
_SPLIT_WORDS = re.compile(
    r"(?:^|[^a-z])(train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?)(?:set|data|images)?(?![a-z])"
)
_EXPECTED = "Give a folder with a subfolder for each class, or with train/ (and val/ and test/) that have them."


@dataclass(frozen=True)
class ClassFolder:
    split: Role
    name: str
    """The class, in one spelling for all splits."""
    path: Path


@dataclass(frozen=True)
class FolderLayout:
    folders: Sequence[ClassFolder]
    """Without split folders, all are `train`."""
    unclassified: Sequence[Path]
    """Files and folders that belong to no class."""
    remarks: Sequence[str]


def read_layout(root: Path) -> FolderLayout:
    splits = _splits(root)
    nested = {split for entry, split in splits.items() if _folders(entry)}
    if nested and Role.TRAIN not in splits.values() and len(splits) == len(_folders(root)):
        raise BenchError(f"{root} has {listed(sorted(nested))} images, but no train/. {_EXPECTED}")
    if not nested and len(set(splits.values())) > 1 and Role.TRAIN in splits.values():
        raise BenchError(f"the splits in {root} have no class folders. {_EXPECTED}")
    # A train/ that holds images, and no folders, is a class: that of the vehicle.
    parents = splits if Role.TRAIN in nested else {root: Role.TRAIN}
    folders: list[ClassFolder] = []
    for parent, split in sorted(parents.items(), key=lambda each: each[1] != Role.TRAIN):
        folders += list(_class_folders(parent, split, {folder.name for folder in folders}))
    if len({folder.name for folder in folders}) < 2:
        raise BenchError(f"{root} has {'one class folder' if folders else 'no class folders'}. {_EXPECTED}")
    used = {*parents, *(folder.path for folder in folders)}
    others = [entry for parent in dict.fromkeys([root, *parents]) for entry, _ in visible(parent) if entry not in used]
    return FolderLayout(folders, others, list(_remarks(folders)) if root in parents else [])


def shifted_folders(root: Path, classes: Collection[str]) -> list[ClassFolder]:
    """The class folders of a further test set. It may lack some of the `classes`."""
    folders = list(_class_folders(root, Role.TEST, classes))
    if not folders or (unknown := [each.name for each in folders if each.name not in classes]):
        cause = f"has folders that name no class ({some(unknown)})" if folders else "has no class folders"
        raise BenchError(
            f"--shifted {root} {cause}. Put its images in subfolders named as the classes: {some(sorted(classes))}."
        )
    return folders


def _splits(root: Path) -> dict[Path, Role]:
    entries = _folders(root)
    exact = {entry: SPLITS[name] for entry in entries if (name := canonical(entry.name)) in SPLITS}
    words = {entry: _SPLIT_WORDS.findall(entry.name.lower()) for entry in entries if entry not in exact}
    roles = {entry: SPLITS.get(found[0], Role.VAL) for entry, found in words.items() if len(found) == 1}
    splits = exact | {entry: role for entry, role in roles.items() if role not in exact.values()}
    classes = [_subfolder_names(entry) for entry in splits]
    # The classes train_station and test_tube are no splits, since they do not hold the same folders.
    if splits == exact or len(set(splits.values())) < 2 or not set.intersection(*classes):
        return exact
    for role in set(splits.values()) - set(exact.values()):
        if len(names := [entry.name for entry in splits if splits[entry] == role]) > 1:
            raise BenchError(f"in {root}, {listed(names)} could each be the {role} split. Rename the right one {role}.")
    return splits


def _class_folders(parent: Path, split: Role, known: Collection[str]) -> Iterator[ClassFolder]:
    """A name that is not `known` may be another spelling of a known one that this split lacks."""
    names = {folder: plain_name(folder) for folder in _folders(parent)}
    unmatched = set(known) - set(names.values())
    for folder, name in names.items():
        alike = [] if name in known else sorted(each for each in unmatched if _comparable(each) == _comparable(name))
        if len(alike) > 1:
            raise BenchError(f"{folder} could be the class {listed(alike, 'or')}. Spell its name as one of those.")
        unmatched -= set(alike)
        yield ClassFolder(split, alike[0] if alike else name, folder)


def _remarks(folders: Sequence[ClassFolder]) -> Iterator[str]:
    first = _subfolder_names(folders[0].path)
    if len(first) > 1 and all(_subfolder_names(each.path) == first for each in folders[1:]):
        yield (
            f"{some([each.name for each in folders])} are taken as the classes, though each holds the same folders "
            f"({some(sorted(first))}). If those are the classes, name the outer ones train, val and test."
        )


def _subfolder_names(folder: Path) -> set[str]:
    return {_comparable(plain_name(each)) for each in _folders(folder)}


def _comparable(name: str) -> str:
    return canonical(plain_number(name)).casefold()


def _folders(folder: Path) -> list[Path]:
    return [entry for entry, is_folder in visible(folder) if is_folder]
