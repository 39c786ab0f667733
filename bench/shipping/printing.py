"""The answers of `bench predict` as a table, CSV or JSON. Each is written as it comes."""

import json
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

from bench.common.spreadsheet import write_lines
from bench.shipping.answering import Answer

_NUMBERS = ("probability", "aleatoric", "epistemic", "score")
_LINES_AT_ONCE = 1024


def write_answers(answers: Iterator[Answer], classes: Sequence[str], form: str, stream: TextIO) -> None:
    if form == "csv":
        write_lines(map(_line, answers), stream)
    elif form == "json":
        _write_json(answers, classes, stream)
    else:
        _write_table(map(_line, answers), stream)


def _line(answer: Answer) -> dict[str, Any]:
    numbers = {name: _number(getattr(answer, name)) for name in _NUMBERS}
    members = {} if answer.label_set is None else {"set": " | ".join(answer.label_set) or "(empty)"}
    return {"file": answer.file, "class": answer.label, "verdict": answer.verdict, **numbers, **members}


def _number(value: float | None) -> float | None:
    """JSON has no NaN or infinity, and adding zero takes the sign off -0.0."""
    return value + 0.0 if value is not None and math.isfinite(value) else None


def _write_json(answers: Iterable[Answer], classes: Sequence[str], stream: TextIO) -> None:
    for number, answer in enumerate(answers):
        members = {} if answer.label_set is None else {"set": answer.label_set}
        whole = _line(answer) | {"probs": dict(zip(classes, map(_number, answer.probs), strict=True))} | members
        stream.write((",\n" if number else "[\n") + textwrap.indent(json.dumps(whole, indent=2), "  "))
    stream.write("\n]\n")


def _write_table(lines: Iterator[dict[str, Any]], stream: TextIO) -> None:
    """Plain padding, since a folder may hold far more lines than rich lays out in good time. Columns only widen."""
    widths: dict[str, int] = {}
    while part := list(islice(lines, _LINES_AT_ONCE)):
        rows = [
            *([] if widths else [{name: name for name in part[0]}]),
            *({k: _cell(v) for k, v in line.items()} for line in part),
        ]
        widths = {name: max(widths.get(name, 0), *(len(row[name]) for row in rows)) for name in part[0]}
        for row in rows:
            cells = (
                cell.rjust(widths[name]) if name in _NUMBERS else cell.ljust(widths[name]) for name, cell in row.items()
            )
            print("  ".join(cells), file=stream)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value if value.isprintable() else ascii(value)
    return "n/a" if value is None else f"{value:z.3f}"
