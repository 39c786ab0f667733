"""Reads a user's CSV or Parquet table a part at a time, with the place of each row for messages."""

import csv
import io
import itertools
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from bench.common.errors import BenchError, canonical, first_line
from bench.common.files import read_text
from bench.common.words import listed, some

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER, _CELLS_AT_ONCE = 50, 1 << 20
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


def column_name(written: object) -> str:
    """The spelling under which columns are compared."""
    return canonical(unicodedata.normalize("NFC", str(written))).replace("-", "_")


class Table:
    """The columns `texts` get those very names and stay text, so that neither 007 nor NA is lost."""

    def __init__(self, path: Path, needed: Sequence[str], texts: Collection[str]) -> None:
        for fault in (fault for fault, suffixes in _OTHER_FORMATS.items() if path.suffix.lower() in suffixes):
            raise BenchError(f"{path} {fault}.")
        self.path, self._texts, self.separator = path, texts, ","
        self.index: list[str] = []
        """The columns in which pandas has stored its index."""
        with _reading(path):
            if is_parquet(path):
                import pyarrow.parquet

                schema = pyarrow.parquet.read_schema(path)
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
        _check_header(path, self.header, needed)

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
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self.path) as file:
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
                yield _without_empty_rows(_without_headers(frame, [name for name in header if name]))

    def _opened(self) -> TextIO:
        if self._content is None:
            return self.path.open(encoding="utf-8-sig")
        return io.StringIO(self._content, newline=None)


def _find_header(lines: Iterable[str], needed: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first row with the most of the `needed` names, under the separator that gives the most cells.

    The number is that of its last line, since a quoted cell may run over several.
    """
    wanted, readings = set(map(column_name, needed)), [(0, ",", list[str]())]
    for above in range(_LINES_ABOVE_HEADER):
        lines, *copies = itertools.tee(lines, len(_SEPARATORS) + 1)
        for separator, copy in zip(_SEPARATORS, copies, strict=True):
            reader = csv.reader(copy, delimiter=separator, skipinitialspace=True)
            # Under the wrong separator a long line is one cell, which may be over the reader's limit.
            with suppress(csv.Error):
                cells = [_on_one_line(cell) for cell in next(reader, [])]
                readings.append((above + reader.line_num, separator, cells))
        next(lines, None)
    return max(readings, key=lambda each: (len(wanted & set(map(column_name, each[2]))), sum(map(bool, each[2]))))


def _on_one_line(cell: str) -> str:
    return " ".join(part.strip() for part in cell.strip().splitlines())


def _check_header(path: Path, header: Sequence[str], needed: Sequence[str]) -> None:
    written = [name for name in header if name]
    names = set(map(column_name, written))
    if lacking := [name for name in needed if column_name(name) not in names]:
        # The labels are often last.
        shown = written if len(written) <= 8 else [*written[:4], "…", *written[-3:]]
        found = f"Its columns are {listed(name[:60] for name in shown)}" if written else "It is empty"
        raise BenchError(f"{path} has no column {some(list(map(repr, lacking)))}. {found}. Add or rename a column.")
    # Two features may differ only in case, such as x and X.
    spelt = [
        column_name(name) if column_name(name) in ("file", "label", "split", "group") else name for name in written
    ]
    if len(set(spelt)) < len(spelt):
        twice = dict.fromkeys(name for name in spelt if spelt.count(name) > 1)
        raise BenchError(f"{path} has the column {listed(twice)} twice. Remove or rename one.")


def _without_headers(frame: "pd.DataFrame", names: Sequence[str]) -> "pd.DataFrame":
    """Files that were joined repeat their header."""
    suspects = frame
    for name in names:
        if suspects.empty or suspects[name].dtype.kind != "O":
            return frame
        suspects = suspects[_as_text(suspects[name]).str.replace(r"\s*\n\s*", " ", regex=True) == name]
    return frame.drop(suspects.index)


def _as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all() and not (column.abs() > 2**53).any():
        column = column.astype("Int64")
    return column.astype("string").fillna("").str.strip().str.normalize("NFC")


def _without_empty_rows(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The fence below a table that was copied from Markdown counts as one."""
    suspects = frame
    for name in frame.columns:
        column = suspects[name]
        suspects = suspects[_as_text(column).isin(("", "```")) if column.dtype.kind == "O" else column.isna()]
        if suspects.empty:
            break
    return frame.drop(suspects.index)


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
