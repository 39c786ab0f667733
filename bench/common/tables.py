"""Reads a user's CSV or Parquet table a part at a time, with the place of each row for messages."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from bench.common.errors import BenchError, canonical, first_line
from bench.common.files import read_text
from bench.common.words import listed, some

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER, _CELLS_AT_ONCE = 50, 1 << 20
_LINE_BREAK = re.compile(r"\s*\n\s*")
# A larger file is streamed, as UTF-8.
_WHOLE_BYTES = 64 << 20
_OTHER_FORMATS = {
    "is a workbook. Save its sheet as CSV": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "is compressed. Unpack it first": (".gz", ".bz2", ".xz", ".zst", ".zip"),
    "is JSON. Save it as CSV or Parquet": (".json", ".jsonl", ".ndjson"),
    "is a Feather file. Save it as Parquet or CSV": (".feather", ".arrow"),
}
UNNAMED = "Unnamed: "
"""With its place, the name of a column without a header, as in pandas."""


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def row_word(path: Path) -> str:
    return "row" if is_parquet(path) or path.suffix.lower() in (".npz", ".npy") else "line"


def place(path: Path, row: object) -> str:
    return f"{path}, {row_word(path)} {row}"


def column_name(written: object) -> str:
    """The spelling under which columns are compared."""
    return canonical(unicodedata.normalize("NFC", str(written))).replace("-", "_")


class Table:
    """The columns `texts` get those very names and stay text, so that neither 007 nor NA is lost. By default all do."""

    def __init__(
        self, path: Path, needed: Sequence[str], texts: Collection[str] = (), most_bytes: int = 0, fix: str = ""
    ) -> None:
        """`fix` is what to do about a file that is too large or lacks a column, if not the usual."""
        for fault in (fault for fault, suffixes in _OTHER_FORMATS.items() if path.suffix.lower() in suffixes):
            raise BenchError(f"{path} {fault}.")
        if most_bytes and path.stat().st_size > most_bytes:
            raise BenchError(f"{path} is over the limit of {most_bytes >> 20:,} MiB. {fix or 'Give a part of it.'}")
        self.path, self.separator = path, ","
        self.index: list[str] = []
        """The columns in which pandas has stored its index."""
        with _reading(path):
            if is_parquet(path):
                schema = _parquet_file(path).schema_arrow
                self.header: list[str] = [name for name in schema.names if not name.startswith("__index_level")]
                index = (schema.pandas_metadata or {}).get("index_columns", ())
                self.index = [name for name in self.header if name in index]
            else:
                self._content = read_text(path) if path.stat().st_size <= _WHOLE_BYTES else None
                with self._opened() as file:
                    if re.search(r"[\x00-\x08]", file.read(1024)):
                        raise BenchError(f"{path} is not a text file. Save it as CSV, UTF-8, or as a .parquet file.")
                    file.seek(0)
                    self._header_end, self.separator, self.header = _find_header(file, needed)
        self._texts = texts or set(map(column_name, filter(None, self.header)))
        self._check_header(needed, fix or "Add or rename a column.")

    def count_rows(self) -> int:
        """Roughly, and without parsing them."""
        if is_parquet(self.path):
            return int(_parquet_file(self.path).metadata.num_rows)
        with self.path.open("rb") as file:
            return sum(1 for _ in file) - 1

    def frames(self, *, decimal_point: bool = True) -> Iterator["pd.DataFrame"]:
        """The index has each row's line or number, from 1. Empty lines are left out.

        Without `decimal_point`, a CSV column with a point in it stays text, since 1.200 may mean 1200.
        """
        with _reading(self.path):
            for frame in self._parquet() if is_parquet(self.path) else self._csv(decimal_point):
                frame = frame.rename(columns=lambda name: each if (each := column_name(name)) in self._texts else name)
                for name in (name for name in self._texts if name in frame):
                    frame[name] = _as_text(frame[name])
                if len(frame):
                    yield frame

    def _parquet(self) -> Iterator["pd.DataFrame"]:
        with _parquet_file(self.path) as file:
            start = 1
            for batch in file.iter_batches(max(1, _CELLS_AT_ONCE // len(self.header)), columns=self.header):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield frame.set_axis(range(start, start := start + len(frame)))

    def _csv(self, decimal_point: bool) -> Iterator["pd.DataFrame"]:
        import pandas as pd

        # One column more than the header has shows a row that is too long.
        header, width = self.header, len(self.header)
        options: dict[str, Any] = {"sep": self.separator, "names": range(width + 1), "index_col": False}
        options |= {"dtype": {at: str for at, name in enumerate(header) if column_name(name) in self._texts}}
        options |= {"keep_default_na": False, "na_values": [""], "skip_blank_lines": False, "low_memory": False}
        options |= {"skipinitialspace": True, "decimal": "." if decimal_point else "\x01"}
        with self._opened() as file:
            for _ in range(self._header_end):
                file.readline()
            for frame in pd.read_csv(file, chunksize=max(1, _CELLS_AT_ONCE // width), **options):
                frame.index += self._header_end + 1
                if len(long := frame.index[_as_text(frame[width]) != ""]):
                    raise BenchError(
                        f"{self.path}, line {long[0]} has more cells than the header. Put a cell that holds "
                        f"{self.separator!r} in quotes, or save the file again as CSV."
                    )
                filled = [at for at, name in enumerate(header) if name or frame[at].notna().any()]
                frame = frame[filled].set_axis([header[at] or f"{UNNAMED}{at}" for at in filled], axis=1)
                # Files that were joined repeat their header.
                frame = _without_rows(frame, filter(None, header), _says_its_name)
                yield _without_rows(frame, frame.columns, _is_blank)

    def _opened(self) -> TextIO:
        if self._content is None:
            return self.path.open(encoding="utf-8-sig")
        return io.StringIO(self._content, newline=None)

    def _check_header(self, needed: Sequence[str], fix: str) -> None:
        path, written = self.path, list(filter(None, self.header))
        names = list(map(column_name, written))
        if lacking := [repr(name) for name in needed if column_name(name) not in names]:
            # The labels are often last.
            shown = written if len(written) <= 8 else [*written[:4], "…", *written[-3:]]
            found = f"Its columns are {listed(name[:60] for name in shown)}" if written else "It is empty"
            raise BenchError(f"{path} has no column {some(lacking)}. {found}. {fix}")
        # Two features may differ only in case, such as x and X.
        counts = Counter(name if name in self._texts else each for name, each in zip(names, written, strict=True))
        if twice := [name for name, count in counts.items() if count > 1]:
            raise BenchError(f"{path} has the column {listed(twice)} twice. Remove or rename one.")


def _parquet_file(path: Path) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(path)


def _find_header(lines: Iterable[str], needed: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first row with the most of the `needed` names, under the separator that gives the most cells.

    The number is that of its last line, since a quoted cell may run over several.
    """
    wanted, readings = set(map(column_name, needed)), [(0, ",", list[str]())]
    for above in range(_LINES_ABOVE_HEADER):
        lines, *copies = tee(lines, len(_SEPARATORS) + 1)
        for separator, copy in zip(_SEPARATORS, copies, strict=True):
            reader = csv.reader(copy, delimiter=separator, skipinitialspace=True)
            # Under the wrong separator a long line is one cell, which may be over the reader's limit.
            with suppress(csv.Error):
                cells = [_LINE_BREAK.sub(" ", cell.strip()) for cell in next(reader, [])]
                readings.append((above + reader.line_num, separator, cells))
        next(lines, None)
    return max(readings, key=lambda each: (len(wanted & set(map(column_name, each[2]))), sum(map(bool, each[2]))))


def _as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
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
    cells = _as_text(column).str.replace(_LINE_BREAK.pattern, " ", regex=True) if column.dtype.kind == "O" else column
    return cells == column.name


def _is_blank(column: "pd.Series[Any]") -> "pd.Series[bool]":
    """So is the fence below a table that was copied from Markdown."""
    return _as_text(column).isin(("", "```")) if column.dtype.kind == "O" else column.isna()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import pandas as pd
    import pyarrow

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            yield
    except pd.errors.EmptyDataError:
        return
    except (ValueError, csv.Error, pyarrow.ArrowException) as error:
        form = "Parquet" if is_parquet(path) else "CSV, UTF-8"
        raise BenchError(f"{path} cannot be read as a table ({first_line(error)}). Save it as {form}.") from None
