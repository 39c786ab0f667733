"""Reads the texts that a user gives an exported model. One that cannot be read is unknown, and fails no other."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError, type_of
from bench.common.files import expand_user, printable
from bench.common.table_files import SUFFIXES, format_of
from bench.common.tables import too_many_cells
from bench.common.words import counted
from bench.data.kinds import Sample, Warn
from bench.data.kinds.texts import TextKind
from bench.data.kinds.texts.encoder import Encoder
from bench.data.kinds.texts.files import Chunk, further_chunks, text_column
from bench.data.sets import Shape

_AT_ONCE = 4096


def texts_in(given: Any, shape: Shape, warn: Warn, *, kind: TextKind, encoder: Encoder) -> Iterator[Sample]:
    # A string is never opened as a file, since a service's users would then choose what it reads.
    if isinstance(given, str) and format_of(Path(given[-200:])) in SUFFIXES and os.path.isfile(given):  # noqa: PTH113
        raise BenchError(f"a string is taken as a text. Give the file as Path({given!r}), or this text in a list.")
    cut = unreadable = 0
    for path, chunk in _chunks(given, kind):
        if chunk.too_long:
            warn(too_many_cells(path, chunk.too_long))
        if over := sum(len(text) > limits.TEXT_CHARACTERS for text in chunk.texts):
            warn(f"Over the limit of {limits.TEXT_CHARACTERS:,} characters, and so unknown: {counted(over, 'text')}.")
        cells, broken = {role: each.tolist() for role, each in chunk.cells.items()}, set(chunk.too_long)
        rows = enumerate(zip(chunk.texts, chunk.lines.tolist(), strict=True))
        while part := list(islice(rows, _AT_ONCE)):
            embedded = encoder.embed([text for _, (text, _) in part])
            for (row, (text, line)), values in zip(part, embedded.values / np.float32(kind.scale), strict=True):
                if line in broken or not 0 < len(text.strip()) <= limits.TEXT_CHARACTERS:
                    values[:] = np.nan
                own = {role: each[row] for role, each in cells.items()} | {"text": text}
                yield Sample(f"{printable(path)}:{line}" if path else None, values[None, None], own)
            is_filled = np.array([bool(text.strip()) for _, (text, _) in part])
            cut, unreadable = (
                cut + int(embedded.is_cut.sum()),
                unreadable + int(embedded.is_unreadable[is_filled].sum()),
            )
    if cut:
        warn(f"Cut to {kind.most_tokens:,} tokens: {counted(cut, 'text')}.")
    if unreadable:
        warn(f"The encoder knows less than half of the characters or words of {counted(unreadable, 'text')}.")


def _chunks(given: Any, kind: TextKind) -> Iterator[tuple[Path | None, Chunk]]:
    if isinstance(given, os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes texts: give a table or a .txt file.")
        yield from (
            (path, each) for each in further_chunks(path, kind.column, kind.roles, labelled=False, lenient=True)
        )
    elif hasattr(given, "columns"):
        names = list(map(str, given.columns))
        texts = given.iloc[:, names.index(text_column("the table", names, kind.roles, kind.column))]
        yield None, Chunk(list(map(_text, texts)), np.arange(len(given)), kind.roles.cells_in_memory(given))
    elif isinstance(given, Mapping):
        is_row = not all(isinstance(each, list | tuple) or getattr(each, "ndim", 0) for each in given.values())
        yield from _chunks(_frame([given] if is_row else {name: list(each) for name, each in given.items()}), kind)
    elif isinstance(given, str) or given is None:
        yield from _chunks([given], kind)
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        for form, run in groupby(given, lambda each: (isinstance(each, os.PathLike), isinstance(each, Mapping))):
            while part := list(islice(run, _AT_ONCE)):
                if any(form):
                    yield from (
                        found for each in (part if form[0] else [_frame(part)]) for found in _chunks(each, kind)
                    )
                else:
                    yield None, Chunk(list(map(_text, part)), np.arange(len(part)), {})
    else:
        raise BenchError(f"this model takes texts, not {type_of(given)}. Give strings, a DataFrame, or a file's Path.")


def _frame(rows: Any) -> Any:
    import pandas as pd

    try:
        return pd.DataFrame(rows, dtype=object)
    except ValueError:
        raise BenchError("the columns of this dict have different lengths. Give each a value for every row.") from None


def _text(cell: object) -> str:
    """Whatever is neither text nor a number counts as empty."""
    return cell if isinstance(cell, str) else str(cell) if isinstance(cell, int | float) and cell == cell else ""
