"""A table in the one form that every renderer reads."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.core.blocks import Cell, Column, Table

_HISTOGRAM, _WRAPPED, _NARROW = 15, 26, 4


def bar_heights(counts: Sequence[int]) -> list[float]:
    """From 0 to 1. A bin with any sample stays visible."""
    return [round(max(0.08, count / max(counts)), 2) if count else 0 for count in counts]


@dataclass(frozen=True)
class TableLayout:
    name: str
    caption: str
    columns: list[Column]
    rows: list[list[Cell]]
    notes: list[str]
    folded: bool
    headings: list[str]
    """For each row; mostly empty."""
    keys: list[str]
    tags: list[str]
    """These two are for each row as well."""

    @classmethod
    def of(cls, table: Table) -> "TableLayout":
        columns = [
            each if isinstance(each, Column) else Column(str(each), align="right" if index else "left")
            for index, each in enumerate(table.columns)
        ]
        rows = [[each if isinstance(each, Cell) else Cell(str(each)) for each in row] for row in table.rows]
        if any(len(row) != len(columns) for row in rows):
            raise ValueError(f"each row of the table {table.name!r} needs {len(columns)} cells, one for each column")
        headings, keys, tags = (
            [each.get(index, "") for index in range(len(rows))]
            for each in (table.headings, dict(enumerate(table.keys)), table.tags)
        )
        return cls(table.name, table.caption, columns, rows, list(table.notes), table.folded, headings, keys, tags)

    def text_only(self) -> "TableLayout":
        """Without the columns that hold only histograms."""
        cells = list(zip(*self.rows, strict=True)) or [()] * len(self.columns)
        kept = [i for i, each in enumerate(cells) if any(c.text for c in each) or not any(c.bars for c in each)]
        return self._with_columns(kept)

    def parts(self, characters: int) -> list["TableLayout"]:
        """Tables no wider than this, each with the first column. A group of columns stays together if it fits."""
        widths = [self._width(index) for index in range(len(self.columns))]
        room, parts = characters - widths[0], [list[int]()]
        for name, run in itertools.groupby(range(1, len(widths)), lambda index: self.columns[index].group):
            group = list(run)
            for piece in [group] if name and sum(widths[i] for i in group) <= room else [[i] for i in group]:
                if parts[-1] and sum(widths[i] for i in (*parts[-1], *piece)) > room:
                    parts.append([])
                parts[-1] += piece
        # A last narrow column is not worth a table of its own.
        if parts[1:] and sum(widths[i] for i in parts[-1]) <= _NARROW:
            parts[-2:] = [parts[-2] + parts[-1]]
        return [self._with_columns([0, *part]) for part in parts]

    def _width(self, index: int) -> int:
        """In digits, with the padding. Titles and left-aligned text can wrap."""
        column = self.columns[index]
        cells = max((_HISTOGRAM if row[index].bars else len(row[index].text) for row in self.rows), default=0)
        shared = sum(each.group == column.group for each in self.columns)
        words = max([0, *map(len, column.title.split()), *(math.ceil(len(w) / shared) for w in column.group.split())])
        return 2 + max(min(words, _WRAPPED), min(cells, _WRAPPED) if column.align == "left" else cells)

    def _with_columns(self, kept: Sequence[int]) -> "TableLayout":
        rows = [[row[i] for i in kept] for row in self.rows]
        return replace(self, columns=[self.columns[i] for i in kept], rows=rows)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The headings above the columns, with their widths; empty where no column has one."""
        runs = [(group, len(list(run))) for group, run in itertools.groupby(each.group for each in self.columns)]
        return runs if any(group for group, _ in runs) else []
