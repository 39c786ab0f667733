"""What the columns of a user's table are for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.common.tables import Table, as_text
from bench.common.words import column_name, listed

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {"label": "target", "id": "ID"}
_LONGEST_RUN, _LONGEST_CELL = 12, 250
ColumnUse = tuple[str, str, str]
"""A column's name, its role and its type, as they are printed."""


@dataclass(frozen=True)
class ColumnRoles:
    """As the options of these names give them."""

    target: str = "label"
    id: str = ""
    group: str = ""
    ignore: Sequence[str] = ()
    columns: Sequence[str] = ()
    """The header of a file that has none."""

    def __post_init__(self) -> None:
        names = [column_name(each) for each in (self.target, self.id, self.group, *set(self.ignore)) if each]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise BenchError(
                f"the column {listed(twice)} has two of --target, --id, --group and --ignore. Give it one."
            )

    @property
    def by_role(self) -> dict[str, str]:
        """The column of `label`, `id`, `group` and `split`, as `column_name` spells it."""
        given = {"label": self.target, "id": self.id, "group": self.group}
        named = {role: column_name(name) for role, name in given.items() if name}
        taken = {*named.values(), *map(column_name, self.ignore)}
        return {role: role for role in ("split", "group") if role not in taken} | named

    def training_table(self, path: Path, most_bytes: int, needed: Sequence[str] = ()) -> Table:
        """With every column that the options name. Those that are `needed` too stay text."""
        named = [*needed, *filter(None, [self.target, self.id, self.group]), *self.ignore]
        fix = "Check the names, or name the column of classes with --target. If the file has no header, give --columns."
        texts = {*self.by_role.values(), *map(column_name, needed)}
        return Table(path, named, texts, most_bytes, fix, namings=[self.columns] if self.columns else ())

    def further_table(
        self, path: Path, needed: Sequence[str], *, labelled: bool, lenient: bool = False, likely: Sequence[str] = ()
    ) -> Table:
        """One with the columns of the training table. Without a header it has them all, or all but the target."""
        unlabelled = [name for name in self.columns if column_name(name) != column_name(self.target)]
        namings = [self.columns, unlabelled] if self.columns else []
        needed, fix = [self.target, *needed] if labelled else needed, "Give it the columns of the training table."
        fix += " Rows without labels are for `bench predict`." * labelled
        return Table(path, needed, set(self.by_role.values()), 0, fix, likely=likely, namings=namings, lenient=lenient)

    def cells(self, frame: "pd.DataFrame") -> dict[str, np.ndarray]:
        """By their role, the texts in those of its columns that one of these tables has."""
        return {role: frame[name].to_numpy(object) for role, name in self.by_role.items() if name in frame}

    def cells_in_memory(self, frame: "pd.DataFrame") -> dict[str, np.ndarray]:
        """The same for a user's DataFrame, whose index may be the ID."""
        columns = {column_name(frame.index.name or ""): frame.index.to_series()}
        columns |= {column_name(name): each for name, each in frame.items()}
        return {role: as_text(columns[name]).to_numpy(object) for role, name in self.by_role.items() if name in columns}

    @staticmethod
    def spare_id(header: Iterable[str]) -> str:
        """For a training table without an ID: the column of new rows that `predict` repeats."""
        return "" if "id" in map(column_name, header) else "id"

    def others(self, names: Iterable[str]) -> list[str]:
        """Those that have no role and are not ignored."""
        taken = {*self.by_role.values(), *map(column_name, self.ignore)}
        return [name for name in names if column_name(name) not in taken]

    def uses(self, header: Iterable[str]) -> dict[str, ColumnUse]:
        """For each column that the options decide."""
        titles = {name: _TITLES.get(role, role) for role, name in self.by_role.items()}
        titles |= dict.fromkeys(map(column_name, self.ignore), "ignored")
        return {name: (name, titles[column_name(name)], "") for name in header if column_name(name) in titles}


def joined_cells(path: Path, parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The labels, splits and groups of a whole file. NumPy pads each text to the longest, so none may be very long."""
    cells = {role: np.concatenate([each[role] for each in parts]) for role in parts[0] if role != "id"}
    for role, texts in cells.items():
        for row in (row for row, text in enumerate(texts) if len(text) > _LONGEST_CELL):
            if role != "group":
                raise BenchError(
                    f"{path} has the {role} {texts[row][:40]!r}…, which is far too long for one. Check that column."
                )
            texts[row] = f"{texts[row][:40]}… {digest(texts[row])}"
    return {role: texts.astype(str) for role, texts in cells.items()}


def lines_of(uses: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table of the columns. A long run of like ones takes one line."""
    rows = [("Column", "Role", "Type")]
    for (role, kind), run in groupby(uses, lambda each: each[1:]):
        names = [each[0] if each[0].isprintable() else ascii(each[0]) for each in run]
        is_long = len(names) > _LONGEST_RUN
        rows += [(each, role, kind) for each in ([f"{names[0]} … {names[-1]} ({len(names):,})"] if is_long else names)]
    widths = [min(40, max(len(row[at]) for row in rows)) for at in range(2)]
    return (f"  {name:{widths[0]}}  {role:{widths[1]}}  {kind}".rstrip() for name, role, kind in rows)
