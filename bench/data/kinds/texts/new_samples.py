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
from bench.common.records import frame_of_dict, frame_of_records
from bench.common.table_files import SUFFIXES, format_of
from bench.common.tables import unreadable_rows
from bench.common.words import counted
from bench.data.kinds import Sample, Warn
from bench.data.kinds.texts import TextKind
from bench.data.kinds.texts.encoder import Encoder
from bench.data.kinds.texts.files import Chunk, further_chunks, later_column
from bench.data.sets import Shape

_AT_ONCE = 4096


def texts_in(given: Any, shape: Shape, warn: Warn, *, kind: TextKind, encoder: Encoder) -> Iterator[Sample]:
    # A string is never opened as a file, since a service's users would then choose what it reads.
    if isinstance(given, str) and format_of(Path(given[-200:])) in SUFFIXES and os.path.isfile(given):  # noqa: PTH113
        raise BenchError(f"a string is taken as a text. Give the file as Path({given!r}), or this text in a list.")
    cut = unreadable = 0
    for path, chunk in _chunks(given, kind, warn):
        if chunk.broken:
            warn(unreadable_rows(path, chunk.broken))
        if over := sum(len(text) > limits.TEXT_CHARACTERS for text in chunk.texts):
            warn(f"Over the limit of {limits.TEXT_CHARACTERS:,} characters, and so unknown: {counted(over, 'text')}.")
        cells, broken = {role: each.tolist() for role, each in chunk.cells.items()}, set(chunk.broken)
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


def _chunks(given: Any, kind: TextKind, warn: Warn) -> Iterator[tuple[Path | None, Chunk]]:
    if isinstance(given, os.PathLike):
        if not (path := expand_user(Path(given))).is_file():
            fault = "is a folder" if path.is_dir() else "does not exist"
            raise BenchError(f"{printable(path)} {fault}. This model takes texts: give a table or a .txt file.")
        yield from (
            (path, each)
            for each in further_chunks(path, kind.column, kind.roles, labelled=False, lenient=True, warn=warn)
        )
    elif hasattr(given, "to_pandas"):
        yield from _chunks(given.to_pandas(), kind, warn)
    elif hasattr(given, "columns"):
        names = list(map(str, given.columns))
        texts = given.iloc[:, names.index(later_column("the table", names, kind.roles, kind.column, warn))]
        yield None, Chunk(list(map(_text, texts)), np.arange(len(given)), kind.roles.cells_in_memory(given))
    elif isinstance(given, Mapping):
        yield from _chunks(frame_of_dict(given), kind, warn)
    elif isinstance(given, str) or given is None:
        yield from _chunks([given], kind, warn)
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        for form, run in groupby(given, lambda each: (isinstance(each, os.PathLike), isinstance(each, Mapping))):
            while part := list(islice(run, _AT_ONCE)):
                if any(form):
                    yield from (
                        found
                        for each in (part if form[0] else [frame_of_records(part)])
                        for found in _chunks(each, kind, warn)
                    )
                else:
                    yield None, Chunk(list(map(_text, part)), np.arange(len(part)), {})
    else:
        raise BenchError(f"this model takes texts, not {type_of(given)}. Give strings, a DataFrame, or a file's Path.")


def _text(cell: object) -> str:
    """Whatever is neither text nor a number counts as empty."""
    return cell if isinstance(cell, str) else str(cell) if isinstance(cell, int | float) and cell == cell else ""
