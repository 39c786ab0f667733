"""The columns `label`, `split` and `group`, which every table of samples may have."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.hashing import short_hash
from bench.common.number_cells import MISSING
from bench.common.words import canonical, counted, some
from bench.core.roles import Role
from bench.data.own.spellings import class_keys, plain_number

SPLITS = {
    **dict.fromkeys(("train", "training"), Role.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Role.VAL),
    **dict.fromkeys(("test", "testing"), Role.TEST),
}
NO_LABEL, NO_FILE, MISSING_FILE = "no label", "no file is named", "no such file"
"""Why a row is skipped."""


def read_columns(
    path: Path, columns: Mapping[str, np.ndarray], place: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, list[str]]:
    """From their texts: each row's class, split and group, and remarks. `place` names a row in an error."""
    remarks, problems, names = list[str](), list[str](), columns["label"]
    try:
        names = _classes(path, names, remarks)
    except BenchError as error:
        problems.append(str(error))
    splits = _splits(columns["split"]) if "split" in columns else np.full(len(names), Role.TRAIN)
    if len(wrong := np.flatnonzero((splits == "") & (names != ""))):
        problems.append(
            f"{place(wrong[0])}: the split {str(columns['split'][wrong[0]])!r} is not train, val or test. Correct it, "
            "or give --ignore split to have the splits drawn."
        )
    groups = _groups(columns["group"], remarks) if "group" in columns else None
    if groups is not None:
        used = np.flatnonzero((names != "") & (splits != "") & (groups != 0))
        order = used[np.lexsort((splits[used], groups[used]))]
        if len(divided := np.flatnonzero((np.diff(groups[order]) == 0) & (splits[order[1:]] != splits[order[:-1]]))):
            one, other = order[divided[0] : divided[0] + 2]
            problems.append(
                f"the group {str(columns['group'][one])!r} is in {splits[one]} ({place(one)}) and in "
                f"{splits[other]} ({place(other)}). Give each group one split, or remove the "
                "column `split`."
            )
    if problems:
        raise BenchError("\n".join(problems))
    return names, splits, groups, remarks


def _classes(path: Path, labels: np.ndarray, remarks: list[str]) -> np.ndarray:
    """Each class under its most usual spelling."""
    written, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(written) > limits.CLASSES or len(written) > max(20, len(labels) // 2):
        limit = f"the limit is {limits.CLASSES:,}" if len(written) > limits.CLASSES else "most would have one sample"
        raise BenchError(
            f"{path} has {len(written):,} different labels in {len(labels):,} rows; {limit}. The target must "
            "hold classes, not measurements or names of samples."
        )
    fractions = sum(bool(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", each)) for each in written.tolist())
    if fractions > max(20, len(written) / 2) and np.mean(counts == 1) > 1 / 4:
        raise BenchError(f"the target of {path} has {len(written):,} different amounts. It must hold classes.")
    if gaps := [repr(each) for each in written.tolist() if each and each.lower() in MISSING]:
        remarks.append(f"Taken as classes: {some(gaps)}. If those rows have no label, leave their cells empty.")
    spellings: dict[str, Counter[str]] = {}
    keys = class_keys(written.tolist())
    for label, count in zip(written.tolist(), counts.tolist(), strict=True):
        spellings.setdefault(keys[label], Counter())[plain_number(label)] += count
    usual = {label: spellings[key].most_common(1)[0][0] for label, key in keys.items()}
    if single := [repr(each.most_common(1)[0][0]) for key, each in spellings.items() if key and each.total() == 1]:
        remarks.append(f"Only one row has the label {some(single)}. If that is a slip, correct it.")
    if merged := [f"{label!r} as {name!r}" for label, name in usual.items() if label != name and name in usual]:
        remarks.append(f"Labels that differ only in spelling are one class: {some(merged)}.")
    if by_case := [each for each in usual.values() if len(each) <= 2 and each.islower() and each.upper() in usual]:
        remarks.append(f"Labels such as {by_case[0]!r} and {by_case[0].upper()!r} are taken as two classes.")
    return np.array([usual[label] for label in written.tolist()], str)[inverse]


def _splits(texts: np.ndarray) -> np.ndarray:
    """Empty where the text names none."""
    written, inverse = np.unique(texts, return_inverse=True)
    known = {**SPLITS, "dev": Role.VAL} if any(written.tolist()) else {"": Role.TRAIN}
    return np.array([known.get(canonical(each), "") for each in written.tolist()], str)[inverse]


def _groups(texts: np.ndarray, remarks: list[str]) -> np.ndarray | None:
    """Hashes of their names, so that adding a group moves few others. A sample without one has 0."""
    written, inverse = np.unique(texts, return_inverse=True)
    if not any(written.tolist()):
        return None
    keys = (key.casefold() for key in class_keys(written.tolist()).values())
    hashes = [short_hash(key.encode()) if key else bytes(8) for key in keys]
    if len(written) < 10:
        remarks.append("The few groups are each kept in one set. If that column is a feature, give it another name.")
    if single := int((texts == "").sum()):
        remarks.append(f"Without a group, and so each on its own: {counted(single, 'sample')}.")
    return np.frombuffer(b"".join(hashes), "<u8")[inverse]
