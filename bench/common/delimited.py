"""A table as text: finds its header and its separator, and reads its rows."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, product, tee
from typing import TYPE_CHECKING, Any, TextIO

from bench.common.errors import BenchError
from bench.common.table_files import CELLS_AT_ONCE
from bench.common.words import column_name

if TYPE_CHECKING:
    import pandas as pd

LINE_BREAK = re.compile(r"\s*\n\s*")
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER, _TITLE_LINES = 50, 2
_MOST_MENDED = 20


@dataclass(frozen=True)
class Delimited:
    title: str
    """Names it in messages."""
    opened: Callable[[], TextIO]
    separator: str
    header: list[str]
    header_end: int
    """The number of the last line above the rows. A quoted name may run over several."""
    matches: int
    """How many of the needed columns it has."""
    lenient: bool = False
    mended: dict[int, int] = field(default_factory=dict)
    """If it is `lenient`, the lines with a stray quote, as `_stray_quote` gives them."""

    @classmethod
    def of(
        cls,
        title: str,
        opened: Callable[[], TextIO],
        needed: Sequence[str],
        likely: Sequence[str],
        namings: Sequence[Sequence[str]],
    ) -> "Delimited":
        """The header is the first row with the most of the `needed` names, under the separator that gives most cells.

        The `likely` names count only in a row that is wider than those above it, since a text may be such a word. If no
        row has the names of one of the `namings`, the first that is as long as most rows stands for the header.
        """
        with opened() as file:
            if len(re.findall(r"[\x00-\x08]", start := file.read(1024))) > len(start) / 100:
                raise BenchError(f"{title} is not a text file. Save it as CSV, UTF-8, or as a .parquet file.")
        with opened() as file:
            rows = list(_first_rows(file))

        def matches(names: Iterable[str], cells: Iterable[str]) -> int:
            return len(set(map(column_name, names)) & set(map(column_name, cells)))

        if namings and not any(2 * matches(namings[0], cells) > len(namings[0]) for *_, cells in rows):
            for names, separator in product(namings, _SEPARATORS):
                widths = {above: len(cells) for above, _, own, cells in rows if own == separator and any(cells)}
                if 2 * list(widths.values()).count(len(names)) > len(widths):
                    # Only lines of one cell are a title. Any other is a row, even if it is broken.
                    top = min(above for above, width in widths.items() if width >= min(2, len(names)))
                    return cls(title, opened, separator, list(names), top, matches(needed, names))
            if (width := max(len(cells) for *_, cells in rows)) and not any(matches(needed, r[3]) for r in rows):
                raise BenchError(
                    f"{title} has no header and {width} cells in a row, where --columns names {len(namings[0])}. "
                    "Give a name for each cell."
                )

        def rank(row: tuple[int, int, str, list[str]]) -> tuple[int, int]:
            start, _, separator, cells = row
            widths = (sum(map(bool, each)) for above, _, own, each in rows if own == separator and above < start)
            is_first = max(widths, default=0) < len(cells) or start <= _TITLE_LINES
            return matches([*needed, *likely] if is_first else needed, cells), sum(map(bool, cells))

        _, end, separator, header = best = max(rows, key=rank)
        if len(header) == 1:
            # Nothing shows a lone column's separator, and one that its cells hold cannot be it.
            held = {each for above, _, each, cells in rows if above >= end and any(cells[1:])}
            separator = next((each for each in _SEPARATORS if each not in held), separator)
        return cls(title, opened, separator, header, end, rank(best)[0])

    def frames(self, texts: Collection[str], *, decimal_point: bool) -> Iterator["pd.DataFrame"]:
        """Its columns go by their places. There is one more than the header has, which shows a row that is too long."""
        import pandas as pd

        width = len(self.header)
        options: dict[str, Any] = {"sep": self.separator, "names": range(width + 1), "header": 0, "index_col": False}
        # With these columns chosen, a row that is longer still raises no error.
        options |= {"usecols": range(width + 1)}
        options |= {"dtype": {at: str for at, name in enumerate(self.header) if name in texts}}
        options |= {"keep_default_na": False, "na_values": [""], "skip_blank_lines": False, "low_memory": False}
        options |= {"skipinitialspace": True, "decimal": "." if decimal_point else "\x01", "quoting": self._quoting}
        with self._rows() as file:
            headed: Any = _Headed(self.separator.join("c" * (width + 1)) + "\n", file)
            for frame in pd.read_csv(headed, chunksize=max(1, CELLS_AT_ONCE // width), **options):
                frame.index += self.header_end + 1
                yield frame

    def count_rows(self, most: int) -> int:
        """For a file with `most` lines or more. It has fewer rows only if quoted cells run over several."""
        with self._rows() as file:
            if '"' not in file.read(1 << 20):
                return most
        with self._rows() as file:
            return sum(1 for _ in islice(filter(None, csv.reader(file, delimiter=self.separator)), most))

    @cached_property
    def cell_counts(self) -> list[int]:
        """Those of each row below the header. pandas does not tell a cell that is absent from one that is empty."""
        with self._rows() as file:
            quoting: Any = self._quoting
            return list(map(len, csv.reader(file, delimiter=self.separator, skipinitialspace=True, quoting=quoting)))

    def _rows(self) -> TextIO:
        """Without the quotes of the lines that are `mended`."""
        file = self.opened()
        for _ in range(self.header_end):
            file.readline()
        if not self.mended:
            return file
        with file:
            return io.StringIO(
                "".join(each.replace('"', "") if at in self.mended else each for at, each in enumerate(file))
            )

    @cached_property
    def _quoting(self) -> int:
        """A text may begin with a quote that nothing closes. Read as usual, it would swallow the rows below it."""
        if not (stray := self._stray_quote()):
            return csv.QUOTE_MINIMAL
        with self._rows() as file:
            if all(self._is_whole_row(each) for each in file if each.strip()):
                return csv.QUOTE_NONE
        while stray and self.lenient and len(self.mended) < _MOST_MENDED:
            self.mended[stray[0]] = stray[1]
            stray = self._stray_quote()
        if not stray:
            return csv.QUOTE_MINIMAL
        raise BenchError(
            f"{self.title}, line {stray[1]} opens a quote that does not close with its cell. Put that cell in quotes, "
            "and write each quote inside it twice."
        )

    def _stray_quote(self) -> tuple[int, int] | None:
        """The first such line's place below the header, and the number of its row."""
        with self._rows() as file:
            if not any('"' in block for block in iter(lambda: file.read(1 << 22), "")):
                return None
        with self._rows() as file:
            # A line more makes a quote that is open at the end of the file span two.
            ahead, behind = tee(chain(file, ["\n"]))
            reader, read = csv.reader(ahead, delimiter=self.separator, skipinitialspace=True), 0
            for row, _ in enumerate(reader, start=self.header_end + 1):
                lines = list(islice(behind, reader.line_num - read))
                if len(lines) > 1 and self._are_several_rows(lines):
                    return read, row
                read = reader.line_num
        return None

    def _are_several_rows(self, lines: list[str]) -> bool:
        # Texts hardly ever hold a tab on each of their lines.
        if self.separator == "\t" and len(self.header) > 1 and all(map(self._is_whole_row, lines)):
            return True
        record = [*lines[:-1], lines[-1].rstrip()]
        try:
            next(csv.reader(record, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return True
        return False

    def _is_whole_row(self, line: str) -> bool:
        return line.count(self.separator) == len(self.header) - 1


class _Headed(io.TextIOBase):
    def __init__(self, header: str, rows: TextIO) -> None:
        self._header, self._rows = header, rows

    def read(self, size: int | None = -1) -> str:
        start, self._header = self._header, ""
        # pandas would end a cell at a NUL.
        return start or self._rows.read(size or -1).replace("\0", " ")


def _first_rows(lines: Iterable[str]) -> Iterator[tuple[int, int, str, list[str]]]:
    """Each under every separator: how many lines lie above it, its last line, the separator and the cells."""
    yield 0, 0, ",", []
    for above in range(_LINES_ABOVE_HEADER):
        lines, *copies = tee(lines, len(_SEPARATORS) + 1)
        for separator, copy in zip(_SEPARATORS, copies, strict=True):
            reader = csv.reader(islice(copy, _LINES_ABOVE_HEADER), delimiter=separator, skipinitialspace=True)
            cells = [LINE_BREAK.sub(" ", cell.strip()) for cell in next(reader, [])]
            yield above, above + reader.line_num, separator, cells
        next(lines, None)
