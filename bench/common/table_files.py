"""The formats that a table may come in. Each is opened either as delimited text, or as frames of typed columns."""

import bz2
import gzip
import io
import json
import lzma
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TextIO, cast

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.files import decoded
from bench.common.words import some

if TYPE_CHECKING:
    import pandas as pd

PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow")
JSON_LINES, JSON = (".jsonl", ".ndjson"), (".json",)
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAYS = (".npz", ".npy")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *FEATHER, *JSON_LINES, *JSON, *WORKBOOKS)
CELLS_AT_ONCE = 1 << 20
# A larger file is streamed, as UTF-8.
_WHOLE_BYTES = 64 << 20


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/") and not name.endswith("/")]
        if len(names) != 1:
            raise BenchError(f"{path} holds {some(names) or 'no file'}. Unpack it, and give the one table.")
        return archive.open(names[0])


def _zstandard(path: Path) -> IO[bytes]:
    import pyarrow

    return io.BufferedReader(pyarrow.input_stream(path, compression="zstd"))


_UNPACKERS: Mapping[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
    ".zip": _only_member,
}


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in _UNPACKERS else path.name)


def format_of(path: Path) -> str:
    """Its suffix, under any compression."""
    return unpacked_name(path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    unpack = _UNPACKERS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def text_opener(path: Path) -> Callable[[], TextIO]:
    """Each call gives the text from its start, with plain line breaks."""
    with open_bytes(path) as file:
        start = file.read(_WHOLE_BYTES + 1)
    if len(start) > _WHOLE_BYTES:
        return lambda: io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig")
    content = decoded(start)
    return lambda: io.StringIO(content, newline=None)


def count_lines(path: Path, most_bytes: int) -> int:
    """Counting stops soon after the limit on samples, so that a huge file is refused quickly."""
    lines = size = 0
    with open_bytes(path) as file:
        while lines <= 2 * limits.SAMPLES and (block := file.read(1 << 22)):
            lines, size = lines + block.count(b"\n"), size + len(block)
            if size > most_bytes:
                raise BenchError(f"{path} unpacks to over the limit of {most_bytes >> 20:,} MiB. Give a part of it.")
    return lines


def sheets_as_text(path: Path) -> dict[str, str]:
    """A workbook's sheets as CSV, so that titles, empty rows and totals are found as in any other table."""
    import pandas as pd

    if path.stat().st_size > limits.TABLE_BYTES:
        raise BenchError(f"{path} is over the limit of {limits.TABLE_BYTES >> 20} MiB for a workbook. Save it as CSV.")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning), pd.ExcelFile(path, "calamine") as file:
        sheets, book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False), cast(Any, file.book)
        for name, sheet in sheets.items():
            # A cell that is merged down several rows holds for each of them.
            for (top, left), (bottom, _) in book.get_sheet_by_name(name).merged_cell_ranges or ():
                if top < len(sheet) and left < sheet.shape[1]:
                    sheet.iloc[top : bottom + 1, left] = cast(Any, sheet.iat[top, left])
    return {str(name): each.to_csv(header=False, index=False, lineterminator="\n") for name, each in sheets.items()}


@dataclass(frozen=True)
class Typed:
    """A table whose file tells its columns' names and types."""

    header: list[str]
    index: list[str]
    """The columns in which pandas has stored its index."""
    rows: int
    frames: Callable[[], Iterator["pd.DataFrame"]]


def typed_table(path: Path, broken: set[int] | None) -> Typed | None:
    """With `broken`, a line that is no JSON object joins it and gives an empty row."""
    form = format_of(path)
    if form in (*JSON, *JSON_LINES):
        return _json_table(path, broken)
    if form not in (*PARQUET, *FEATHER):
        return None
    import pyarrow.dataset

    table = pyarrow.dataset.dataset(path.absolute(), format="parquet" if form in PARQUET else "feather")
    header = [name for name in table.schema.names if not name.startswith("__index_level")]
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    # pandas stores an index of evenly spaced numbers only as its range.
    ranges = {each["name"]: each for each in index if isinstance(each, dict) and each["name"] not in (None, *header)}

    def frames() -> Iterator["pd.DataFrame"]:
        start, size = 1, max(1, CELLS_AT_ONCE // max(16, len(header)))
        for batch in table.to_batches(batch_size=size, batch_readahead=1, fragment_readahead=1):
            frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)[header]
            for name, each in ranges.items():
                frame[str(name)] = range(each["start"], each["stop"], each["step"])[start - 1 : start - 1 + len(frame)]
            yield frame.set_axis(range(start, start := start + len(frame)))

    numbered = list(map(str, ranges))
    return Typed(
        [*header, *numbered], [*(name for name in header if name in index), *numbered], table.count_rows(), frames
    )


def _json_table(path: Path, broken: set[int] | None) -> Typed:
    import pandas as pd

    opened, header, rows = text_opener(path), dict[str, None](), 0
    for rows, (_, record) in enumerate(_records(path, opened, broken), start=1):
        header |= dict.fromkeys(record)
        if rows > limits.SAMPLES or len(header) > 2 * limits.FEATURES:
            break

    def frames() -> Iterator["pd.DataFrame"]:
        records = _records(path, opened, broken)
        while part := dict(islice(records, max(1, CELLS_AT_ONCE // max(64, len(header))))):
            # As objects, since a gap would turn a column of long IDs into rounded floats.
            yield pd.DataFrame(list(part.values()), list(part), list(header), dtype=object)

    return Typed(list(header), [], rows, frames)


def _records(path: Path, opened: Callable[[], TextIO], broken: set[int] | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """An object on each line, or one list of objects."""
    with opened() as file:
        is_list = file.read(1024).lstrip().startswith("[")
    with opened() as file:
        for number, each in enumerate(json.load(file) if is_list else file, start=1):
            if is_list or each.strip():
                try:
                    record = each if is_list else json.loads(each)
                except ValueError:
                    record = None
                is_row = isinstance(record, dict) and not (record and all(isinstance(v, dict) for v in record.values()))
                if not is_row and broken is not None and number > 1:
                    broken.add(number)
                elif not is_row:
                    raise BenchError(
                        f"{path}, {'row' if is_list else 'line'} {number} is not one sample's JSON object. Write "
                        'one for each sample, as pandas does with to_json(orient="records", lines=True).'
                    )
                yield number, cast(dict[str, Any], record) if is_row else {}
