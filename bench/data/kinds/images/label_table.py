"""A table that gives image files their labels."""

import os
import re
import unicodedata
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.tables import as_text, place, row_word
from bench.common.words import column_name, counted, some
from bench.data.image_files import files_under
from bench.data.kinds.images.decoded import decode
from bench.data.own.columns import MISSING_FILE, NO_FILE, NO_LABEL, read_columns
from bench.data.own.listing import Listing
from bench.data.own.roles import ColumnRoles, ColumnUse
from bench.data.own.spellings import plain_number
from bench.data.own.totals import is_totals_word, totals_remarks
from bench.data.resizing import Resize
from bench.data.sets import SetCache


def read_labelled(
    root: Path, table: Path, roles: ColumnRoles, resize: Resize, cache: SetCache
) -> tuple[Listing, list[ColumnUse]]:
    """The files are in the column `file`, or else in that of `--id`."""
    import pandas as pd

    opened = roles.training_table(table, limits.TABLE_BYTES, () if roles.id else ["file"])
    named = next((name for name in opened.header if column_name(name) == "file"), roles.by_role.get("id", ""))
    frames = [
        pd.DataFrame(roles.cells(each), each.index).assign(file=as_text(each[named if named in each else "file"]))
        for each in opened.frames([named])
    ]
    if not frames:
        raise BenchError(f"{table} has a header and no rows. Give a row for each image.")
    frame, finder = pd.concat(frames), _Finder(root, table.resolve().parent)
    worded = frame["file"][is_totals_word(frame["file"]) | is_totals_word(frame["label"])]
    totals = [line for line, written in zip(worded.index, worded, strict=True) if not finder.find(written)]
    frame = frame.drop(totals)
    columns, lines = (
        {name: frame[name].to_numpy(str) for name in roles.by_role if name in frame},
        frame.index.to_numpy(),
    )
    names, splits, groups, remarks = read_columns(table, columns, lambda row: place(table, lines[row]))
    rows, skipped, listed = dict[Path, int](), {}, {table.resolve()}
    for row, written in enumerate(frame["file"]):
        listed.update(found := finder.find(written))
        found = found if names[row] else []
        if len(found) > 1:
            here = place(table, lines[row])
            raise BenchError(f"{here}: {written} could be {found[0]} or {found[1]}. Give more of its path.")
        if not found:
            cause = NO_FILE if not written else MISSING_FILE if names[row] else NO_LABEL
            skipped[f"{written}, {row_word(table)} {lines[row]}".removeprefix(", ")] = cause
        elif (first := rows.setdefault(found[0], row)) != row:
            for title, values in {"label": names, "split": splits, "group": groups}.items():
                if values is not None and values[first] != values[row]:
                    here, there = place(table, lines[row]), place(table, lines[first])
                    raise BenchError(f"{here}: {written} has another {title} in {there}. Remove one.")
    if not rows:
        example = some([f"{name} ({cause})" for name, cause in skipped.items()], 2)
        raise BenchError(f"no row of {table} has a label and a file under {root}: {example}. Check --images.")
    files = sorted(rows)
    source, kept = decode(files, resize, cache), np.array([rows[file] for file in files])
    unlisted = [printable(file) for file in finder.files if file not in listed]
    uses = {name: (name, "ignored", "") for name in opened.header if name} | roles.uses(opened.header)
    uses |= {name: (name, "file", "") for name in uses if column_name(name) == column_name(named)}
    listing = Listing(
        source,
        source.readable(),
        names[kept],
        splits[kept],
        None if groups is None else groups[kept],
        skipped | source.skipped,
        [*remarks, *totals_remarks(table, totals), *source.remarks()],
        [f"Left out for having no row: {counted(len(unlisted), 'file')}, such as {unlisted[0]}."] if unlisted else [],
    )
    return listing, list(uses.values())


class _Finder:
    """Finds a file as a table names it: perhaps from another folder or machine, in another case, or in part."""

    def __init__(self, root: Path, beside: Path) -> None:
        self.root, self.beside, self.files = root, beside, list(files_under(root))

    def find(self, written: str) -> list[Path]:
        plain = written.replace("\\", "/")
        for home in (self.root, self.beside):
            # Unlike pathlib's, this takes a name that is too long as no file.
            if os.path.isfile(home / plain):  # noqa: PTH113
                return [Path(os.path.normpath(home / plain))]
        parts = tuple(part for part in _comparable(plain).split("/") if part not in ("", "."))
        if found := self._endings.get(parts) or self._endings.get((plain_number(plain),)):
            whole = [file for file in found if len(file.parts) - len(self.root.parts) == len(parts)]
            return whole or found
        # Only a path that leads into the folder from outside may lose its start.
        outside, name = re.match(r"/|[A-Za-z]:|\.\.|~", plain), _comparable(self.root.name)
        for start in (start for start in range(1, len(parts)) if outside or parts[start - 1] == name):
            depth = len(self.root.parts) + len(parts) - start
            if whole := [file for file in self._endings.get(parts[start:], ()) if len(file.parts) == depth]:
                return whole
        return []

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], list[Path]]:
        """The files by each ending of their path, with and without the suffix."""
        endings: dict[tuple[str, ...], list[Path]] = {}
        for file in self.files:
            folders = tuple(map(_comparable, file.parts[len(self.root.parts) : -1]))
            for name in {_comparable(file.name), _comparable(file.stem)}:
                for start in range(len(folders) + 1):
                    endings.setdefault((*folders[start:], name), []).append(file)
        return endings


def _comparable(text: str) -> str:
    return unicodedata.normalize("NFC", printable(text)).casefold()
