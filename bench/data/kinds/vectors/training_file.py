"""Reads a whole file of vectors for a run. The training file decides the fields, which further files then have."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.hashing import short_hash
from bench.common.tables import UNNAMED, Table, place
from bench.common.words import column_name, some
from bench.data.kinds.vectors import logits
from bench.data.kinds.vectors.arrays import array_chunks, is_array_file
from bench.data.kinds.vectors.fields import Field, fault_in, spans
from bench.data.kinds.vectors.files import Chunk, check_size, problems_in, table_chunks
from bench.data.kinds.vectors.inference import LeftOut, field_for
from bench.data.own.identifiers import KEEP, names_samples, numbered_columns
from bench.data.own.roles import ColumnRoles, joined_cells
from bench.data.own.table_reader import refuse_problems

if TYPE_CHECKING:
    import pandas as pd

_NAMES_SAMPLES = "it numbers the samples or repeats their label"


def training_file(path: Path, roles: ColumnRoles) -> dict[str, Any]:
    header, problems, left_out = list[str](), list[str](), dict[str, LeftOut]()
    if is_array_file(path):
        if roles != ColumnRoles():
            raise BenchError(f"{path} has no columns to name. Leave out those options: its labels are the array `y`.")
        names, parts = array_chunks(path, (), (), labelled=True)
        fields, chunks, count = list(map(Field, names)), list(parts), logits.logit_count(names)
    else:
        table = roles.training_table(path, limits.FEATURE_TABLE_BYTES)
        check_size(path, rows := table.count_rows(), len(roles.others(filter(None, table.header))))
        fields, left_out, problems, count = _fields_of(table, roles)
        _check_some(path, fields, left_out, problems)
        header = [name or f"{UNNAMED}{at}" for at, name in enumerate(table.header)]
        check_size(path, rows, sum(len(span) for _, span in spans(fields)))
        chunks = list(table_chunks(table, fields, roles, labelled=True))
    about = _joined(path, chunks, fields, count, problems, labelled=True)
    tried = {each.name: span.start for each, span in spans(fields[: len(fields) - count]) if len(span) == 1}

    def exact(at: int) -> np.ndarray:
        return np.concatenate([each.values[:, places[at]] for each in chunks])

    places, names = list(tried.values()), list(tried)
    numbered = {names[at]: places[at] for at in numbered_columns(names, exact, about)}
    for name in numbered:
        repeats_label = len(np.unique(exact(names.index(name)))) <= len(np.unique(about["label"]))
        left_out[name] = LeftOut(_NAMES_SAMPLES, is_identifier=not repeats_label)
    _check_some(path, fields := [each for each in fields if each.name not in numbered], left_out, [])
    if numbered:
        about["values"] = np.ascontiguousarray(np.delete(about["values"], list(numbered.values()), 1))
    return _with_contents(about) | {
        "header": header,
        "fields": list(map(asdict, fields)),
        "logit_count": count,
        "left_out": {name: asdict(each) for name, each in left_out.items()},
        "identifiers": list(numbered.values()) if is_array_file(path) else [],
    }


def further_file(
    path: Path, roles: ColumnRoles, fields: Sequence[Field], count: int, identifiers: Sequence[int], *, labelled: bool
) -> dict[str, Any]:
    """The last `count` fields are logits. `identifiers` are as in `VectorKind`."""
    if is_array_file(path):
        chunks = list(array_chunks(path, fields, identifiers, labelled=labelled)[1])
    else:
        table = roles.further_table(path, [each.name for each in fields], labelled=labelled)
        check_size(path, table.count_rows(), sum(len(span) for _, span in spans(fields)))
        chunks = list(table_chunks(table, fields, roles, labelled=labelled))
    return _with_contents(_joined(path, chunks, fields, count, [], labelled=labelled))


def how_to_keep(path: Path) -> str:
    how = "add 0.5 to its values" if is_array_file(path) else f"start its name with {KEEP}_"
    return f"To train on such a column, {how}."


def _fields_of(table: Table, roles: ColumnRoles) -> tuple[list[Field], dict[str, LeftOut], list[str], int]:
    """The fields, the columns that are left out, the problems, and how many last fields are a model's outputs."""
    frame, fields, left_out, problems = _labelled_rows(table, roles), list[Field](), dict[str, LeftOut](), []
    names = roles.others(frame.columns)
    outputs, unused = logits.outputs_among(names, frame[roles.by_role["label"]].unique().tolist())
    for name in (name for name in names if name not in outputs):
        try:
            if name in unused:
                found: Field | LeftOut = LeftOut("the logits are used instead")
            elif names_samples(name, frame[name], is_index=name in table.index):
                found = LeftOut(
                    "its name or its place marks an identifier",
                    not name.startswith(UNNAMED) and column_name(name) != "target",
                )
            else:
                found = field_for(name, frame[name])
        except BenchError as error:
            problems.append(f"{table.path}, the column {name!r} {error}")
            continue
        if isinstance(found, Field):
            fields.append(found)
        else:
            left_out[name] = found
    return [*fields, *map(Field, outputs)], left_out, problems, len(outputs)


def _labelled_rows(table: Table, roles: ColumnRoles) -> "pd.DataFrame":
    import pandas as pd

    if not (frames := list(table.frames())):
        raise BenchError(f"{table.path} has no rows. Give one for each sample.")
    kinds = pd.DataFrame([each.dtypes.map(lambda dtype: dtype.kind == "O") for each in frames]).dropna(axis=1)
    # In a part without words, a category such as 007 would have been taken for a number.
    if mixed := kinds.columns[kinds.nunique() > 1].tolist():
        frames = list(table.frames(mixed))
    frame = pd.concat(frames)
    if not (is_labelled := frame[roles.by_role["label"]] != "").any():
        raise BenchError(f"no row of {table.path} has a label. Give each sample its class.")
    return frame if is_labelled.all() else frame[is_labelled]


def _check_some(path: Path, fields: Sequence[Field], left_out: Mapping[str, LeftOut], problems: Sequence[str]) -> None:
    if not fields:
        refuse_problems(path, problems, {}, np.zeros(0))
        causes = some([f"{name} ({each.reason})" for name, each in left_out.items()])
        fix = f"These are left out: {causes}. {how_to_keep(path)}" if causes else "Give it columns beside the labels."
        raise BenchError(f"{path} has no features. {fix}")


def _joined(
    path: Path, chunks: Sequence[Chunk], fields: Sequence[Field], count: int, problems: list[str], *, labelled: bool
) -> dict[str, Any]:
    if not any(len(each.lines) for each in chunks):
        raise BenchError(f"{path} has no rows. Give one for each sample.")
    lines = np.concatenate([each.lines for each in chunks])
    cells = joined_cells(path, [each.cells for each in chunks]) if labelled else {}
    if not (used := cells["label"] != "" if labelled else np.ones(len(lines), bool)).any():
        raise BenchError(f"no row of {path} has a label. Give each sample its class.")
    values = np.empty((len(lines), chunks[0].values.shape[1]), "<f4")
    with np.errstate(over="ignore"):
        np.concatenate([each.values for each in chunks], out=values)
    faulty, valid = {name for each in chunks for name in each.faults}, _are_valid(values, count) | ~used[:, None]
    problems = [*problems, *problems_in(path, chunks)]
    for each, span in spans(fields) if not valid.all() else ():
        if each.name not in faulty and len(rows := np.flatnonzero(~valid[:, span].all(1))):
            cell = np.concatenate([chunk.values[:, span] for chunk in chunks])[rows[0]].squeeze()
            fault = (
                "has no value. A model's output cannot be missing." if np.isnan(cell).all() else fault_in(each, cell)
            )
            problems.append(f"{place(path, lines[rows[0]])}: the column {each.name!r} {fault}")
    refuse_problems(path, problems, cells, lines)
    outputs, names = values[used, values.shape[1] - count :], [each.name for each in fields[len(fields) - count :]]
    totals = [line for each in chunks for line in each.totals]
    return cells | {"values": values, "lines": lines, "totals": totals, "total": logits.total_of(path, names, outputs)}


def _with_contents(about: dict[str, Any]) -> dict[str, Any]:
    # NaN has many bit patterns, and -0.0 is 0.
    rows = (np.where(np.isnan(part), np.float32("nan"), part + 0) for part in np.array_split(about["values"], 64))
    hashes = b"".join(short_hash(row.tobytes()) for part in rows for row in part)
    return about | {"contents": np.frombuffer(hashes, "<u8")}


def _are_valid(values: np.ndarray, logit_count: int) -> np.ndarray:
    """A feature may be missing, and some of a row's logits may be -inf. All else must be finite."""
    valid, first = ~np.isinf(values), values.shape[1] - logit_count
    outputs = values[:, first:]
    valid[:, first:] = np.isfinite(outputs) | (np.isneginf(outputs) & np.isfinite(outputs).any(1, keepdims=True))
    return valid
