"""What the readers of tables share: a labelled file with any test file, and further files with the same columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.hashing import digest
from bench.common.tables import place
from bench.common.words import counted, some
from bench.core.roles import Role
from bench.data.own.columns import NO_LABEL, read_columns
from bench.data.own.listing import Kind, Listing, OwnData, Reader, Source
from bench.data.own.spellings import respelt
from bench.data.own.totals import totals_remarks
from bench.data.sets import SetCache

_MOST_PROBLEMS = 30
About = Mapping[str, Any]
"""A file as it is cached. It has `lines`, `contents` and `totals`, and if it is labelled, `label`."""


@dataclass(frozen=True, eq=False)
class FileRows:
    """The rows of one or two files."""

    paths: Sequence[Path]
    folder: Path
    files: np.ndarray
    lines: np.ndarray
    contents: np.ndarray

    def name(self, row: int) -> str:
        return f"{printable(self.paths[self.files[row]])}:{self.lines[row]}"

    def place(self, row: int) -> str:
        return place(self.paths[self.files[row]], self.lines[row])


class TableReader(Reader[Kind]):
    arrays: ClassVar[Sequence[str]]
    """The keys of the kind's own arrays, which are joined when two files are."""

    def __init__(self, own: OwnData, cache: SetCache, option: str) -> None:
        self.own, self.cache, self.path = own, cache, self.checked(own.path, option)
        if own.test and self.checked(own.test, "--test") == self.path:
            raise BenchError(f"{own.test} is given as {option} and as --test. Give another, or leave out --test.")

    def read(self, path: Path, *, labelled: bool) -> tuple[Path, About]:
        """A further file, with its folder in the cache."""
        raise NotImplementedError

    def source(self, rows: FileRows, arrays: Mapping[str, np.ndarray]) -> Source:
        raise NotImplementedError

    def with_test_file(self, folder: Path, about: About) -> Listing:
        """The labelled samples, from the training file as it was cached."""
        files = {self.path: (folder, about)}
        if self.own.test:
            folder, test = self.read(path := self.own.test.resolve(), labelled=True)
            files[path] = folder, {**test, "split": np.full(len(test["lines"]), Role.TEST)}
        return self._listing(files)

    def unlabelled(self, path: Path) -> Listing:
        return self._listing({path: self.read(path, labelled=False)})

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        listing = self._listing({path: self.read(path, labelled=True)})
        written, inverse = np.unique(listing.names, return_inverse=True)
        listing = replace(listing, names=np.array(respelt(written.tolist(), classes), str)[inverse])
        if unknown := [name for name in listing.classes if name not in classes]:
            raise BenchError(f"--shifted {path} has labels that name no class: {some(unknown)}. Correct them.")
        return listing

    def _listing(self, files: Mapping[Path, tuple[Path, About]]) -> Listing:
        folders, abouts = zip(*files.values(), strict=True)

        def joined(key: str, default: str = "") -> np.ndarray:
            is_set = [key in each and (not default or (each[key] != "").any()) for each in abouts]
            parts = [
                a[key] if has else np.full(len(a["lines"]), default) for a, has in zip(abouts, is_set, strict=True)
            ]
            return np.concatenate(parts) if parts[1:] else parts[0]

        numbers = np.repeat(np.arange(len(files), dtype=np.uint8), [len(each["lines"]) for each in abouts])
        folder = folders[0].with_name(digest([each.name for each in folders])) if folders[1:] else folders[0]
        found = FileRows(list(files), folder, numbers, joined("lines"), joined("contents"))
        source, rows = (
            self.source(found, {key: joined(key) for key in self.arrays}),
            np.argsort(found.contents, kind="stable"),
        )
        remarks = [text for path, (_, each) in files.items() for text in totals_remarks(path, each["totals"])]
        remarks += [text for each in abouts for text in each.get("remarks", ())]
        if "label" not in abouts[0]:
            return Listing(source, rows, np.full(len(rows), ""), np.full(len(rows), ""), remarks=remarks)
        cells = {"label": joined("label"), "split": joined("split", Role.TRAIN), "group": joined("group")}
        names, splits, groups, more = read_columns(found.paths[0], cells, found.place)
        skipped = {source.name(int(row)): NO_LABEL for row in np.flatnonzero(names == "")}
        return Listing(source, rows[names[rows] != ""], names, splits, groups, skipped, remarks + more)


def check_rows(path: Path, count: int) -> None:
    if count > limits.SAMPLES:
        raise BenchError(f"{path} has over {limits.SAMPLES:,} rows, which is the limit. Give a part of them.")


def refuse_problems(
    path: Path, problems: Sequence[str], cells: Mapping[str, np.ndarray], lines: np.ndarray
) -> list[str]:
    """One error for the `problems` of a file, and for those of its labels, splits and groups. Returns its classes."""
    classes = list[str]()
    if "label" in cells:
        try:
            classes = sorted(set(read_columns(path, cells, lambda row: place(path, lines[row]))[0].tolist()) - {""})
        except BenchError as error:
            problems = [*str(error).split("\n"), *problems]
    if len(problems) > 1:
        more = [f"… and {len(problems) - _MOST_PROBLEMS:,} more."] if problems[_MOST_PROBLEMS:] else []
        shown = (f"\n  {each.removeprefix(f'{path}, ')}" for each in [*problems[:_MOST_PROBLEMS], *more])
        raise BenchError(f"{path} has {counted(len(problems), 'problem')}:{''.join(shown)}")
    if problems:
        raise BenchError(problems[0])
    return classes
