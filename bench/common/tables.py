"""Reads a user's table a part at a time, whatever its format, with the place of each row for messages."""

import csv
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.common import limits, table_files as formats
from bench.common.delimited import LINE_BREAK, Delimited
from bench.common.errors import BenchError, first_line
from bench.common.words import column_name, listed, some

if TYPE_CHECKING:
    import pandas as pd

UNNAMED = "Unnamed: "
"""With its place, the name of a column without a header, as in pandas."""


def row_word(path: Path) -> str:
    by_row = (*formats.PARQUET, *formats.FEATHER, *formats.JSON, *formats.WORKBOOKS, *formats.ARRAYS)
    return "row" if formats.format_of(path) in by_row else "line"


def place(path: Path, row: object) -> str:
    return f"{path}, {row_word(path)} {row}"


def unreadable_rows(path: Path | None, lines: Sequence[int]) -> str:
    causes = "too many cells, an open quote or broken JSON"
    return f"{path} has {causes} in line {some(list(map(str, lines)))}. Such a row is unknown."


class Table:
    """The columns `texts` get those very names and stay text, so that neither 007 nor NA is lost. By default all do."""

    def __init__(
        self,
        path: Path,
        needed: Sequence[str],
        texts: Collection[str] | None = None,
        most_bytes: int = 0,
        fix: str = "",
        *,
        likely: Sequence[str] = (),
        namings: Sequence[Sequence[str]] = (),
        lenient: bool = False,
    ) -> None:
        """`fix` is what to do about a file that lacks a column, if not the usual.

        `likely` names help to find the header, and `namings` are headers for a file that has none. With `lenient`, a
        row that cannot be divided into its cells only joins `broken`.
        """
        if path.suffix.lower() == ".numbers":
            raise BenchError(f"{path} is a document of Apple's Numbers. Export it as CSV or for Excel.")
        if most_bytes and path.stat().st_size > most_bytes:
            raise BenchError(f"{path} is over the limit of {most_bytes >> 20:,} MiB. Give a part of it.")
        self.path, self.lenient, self.broken = path, lenient, set[int]()
        with reading(path):
            typed = formats.typed_table(path, self.broken if lenient else None)
            self._source = source = typed or replace(_as_delimited(path, needed, likely, namings), lenient=lenient)
        self.header = source.header
        self.separator = source.separator if isinstance(source, Delimited) else ","
        self.index = [] if isinstance(source, Delimited) else source.index
        """The columns in which pandas has stored its index."""
        self._texts = set(map(column_name, filter(None, self.header))) if texts is None else texts
        self._check_header(needed, fix or "Add or rename a column.")

    def count_rows(self) -> int:
        """Roughly, and without parsing them. Past the limit on samples, it is only a lower bound."""
        if not isinstance(self._source, Delimited):
            return self._source.rows
        if formats.format_of(self.path) in formats.WORKBOOKS:
            return self._source.opened().read().count("\n") - 1
        with reading(self.path):
            lines = formats.count_lines(self.path, limits.FEATURE_TABLE_BYTES) - self._source.header_end
            return self._source.count_rows(limits.SAMPLES + 1) if lines > limits.SAMPLES else lines

    def frames(self, texts: Collection[str] = (), *, decimal_point: bool = True) -> Iterator["pd.DataFrame"]:
        """The index has each row's line or number, from 1. Empty lines are left out.

        These further `texts` are not parsed, and keep their names. Without `decimal_point`, a CSV column with a point
        in it stays text too, since 1.200 may mean 1200.
        """
        unparsed = {*texts, *(name for name in self.header if column_name(name) in self._texts)}
        source = self._source
        frames = self._rows(source, unparsed, decimal_point) if isinstance(source, Delimited) else source.frames()
        while True:
            with reading(self.path):
                if (frame := next(frames, None)) is None:
                    return
            frame = frame.rename(columns=lambda name: each if (each := column_name(name)) in self._texts else name)
            for name in (name for name in self._texts if name in frame):
                frame[name] = as_text(frame[name])
            if len(frame):
                yield frame

    def ends_before(self, frame: "pd.DataFrame", column: str) -> list[bool]:
        """For each row of one of its frames, whether it has too few cells to reach this column."""
        source, place = self._source, self.header.index(column)
        if not isinstance(source, Delimited) or frame[column].notna().all():
            return [False] * len(frame)
        with reading(self.path):
            return [source.cell_counts[line - source.header_end - 1] <= place for line in frame.index.tolist()]

    def _rows(self, source: Delimited, texts: Collection[str], decimal_point: bool) -> Iterator["pd.DataFrame"]:
        header, width = self.header, len(self.header)
        for frame in source.frames(texts, decimal_point=decimal_point):
            long: Any = frame.index[as_text(frame[width]) != ""] if frame[width].notna().any() else []
            if len(long) and not self.lenient:
                raise BenchError(
                    f"{place(self.path, long[0])} has more cells than the header. Put a cell that holds "
                    f"{self.separator!r} in quotes, or save the file again as CSV."
                )
            self.broken.update(long, source.mended.values())
            filled = [at for at, name in enumerate(header) if name or frame[at].notna().any()]
            frame = frame[filled].set_axis([header[at] or f"{UNNAMED}{at}" for at in filled], axis=1)
            # Files that were joined repeat their header.
            frame = _without_rows(frame, filter(None, header), _says_its_name)
            yield _without_rows(frame, frame.columns, _is_blank)

    def _check_header(self, needed: Sequence[str], fix: str) -> None:
        path, written = self.path, list(filter(None, self.header))
        names = list(map(column_name, written))
        if lacking := [repr(name) for name in needed if column_name(name) not in names]:
            # The labels are often last.
            shown = written if len(written) <= 16 else [*written[:10], "…", *written[-5:]]
            found = f"Its columns are {listed(name[:60] for name in shown)}" if written else "It is empty"
            raise BenchError(f"{path} has no column {some(lacking)}. {found}. {fix}")
        # Two features may differ only in case, such as x and X.
        counts = Counter(name if name in self._texts else each for name, each in zip(names, written, strict=True))
        if twice := [name for name, count in counts.items() if count > 1]:
            raise BenchError(f"{path} has the column {listed(twice)} twice. Remove or rename one.")


def _as_delimited(
    path: Path, needed: Sequence[str], likely: Sequence[str], namings: Sequence[Sequence[str]]
) -> Delimited:
    if formats.format_of(path) not in formats.WORKBOOKS:
        return Delimited.of(str(path), formats.text_opener(path), needed, likely, namings)
    sheets = {
        name: Delimited.of(f"{path}, sheet {name}", partial(io.StringIO, text, None), needed, likely, namings)
        for name, text in formats.sheets_as_text(path).items()
        if text.strip()
    }
    if not sheets:
        raise BenchError(f"{path} is empty. Give a row for each sample.")
    most = max(each.matches for each in sheets.values())
    fitting = [name for name, each in sheets.items() if each.matches == most]
    if len(fitting) > 1 and most:
        raise BenchError(f"{path} has a table in each of the sheets {some(fitting)}. Save one as a file of its own.")
    return sheets[fitting[0]]


def as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all() and not (column.abs() > 2**53).any():
        column = column.astype("Int64")
    return column.astype("string").fillna("").str.strip().str.normalize("NFC")


def _without_rows(frame: "pd.DataFrame", names: Iterable[str], test: Callable[[Any], Any]) -> "pd.DataFrame":
    """Those whose cells in all these columns pass the `test`. The first columns usually clear every row."""
    suspects = frame
    for name in names:
        if (suspects := suspects[test(suspects[name])]).empty:
            break
    return frame.drop(suspects.index)


def _says_its_name(column: "pd.Series[Any]") -> "pd.Series[bool]":
    cells = as_text(column).str.replace(LINE_BREAK.pattern, " ", regex=True) if column.dtype.kind == "O" else column
    return cells == column.name


def _is_blank(column: "pd.Series[Any]") -> "pd.Series[bool]":
    """So is the fence below a table that was copied from Markdown."""
    return as_text(column).isin(("", "```")) if column.dtype.kind == "O" else column.isna()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what a library raises over a damaged file into one sentence."""
    import pandas as pd
    import pyarrow
    from python_calamine import CalamineError

    unpacking = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
    longest = csv.field_size_limit(2**31 - 1)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            yield
    except pd.errors.EmptyDataError:
        return
    except (ValueError, OSError, RecursionError, csv.Error, pyarrow.ArrowException, CalamineError, *unpacking) as error:
        # The system's own errors have a number, and their own message.
        if getattr(error, "errno", None):
            raise
        is_text = formats.format_of(path) in ("", ".csv", ".tsv", ".txt")
        fix = "Save it as CSV, UTF-8" if is_text else "Save it again, in the format that its suffix names"
        raise BenchError(f"{path} cannot be read as a table ({first_line(error)}). {fix}.") from None
    finally:
        csv.field_size_limit(longest)
