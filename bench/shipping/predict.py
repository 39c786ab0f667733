"""What `bench predict` does: it writes each answer as it comes, and ends with a comparison with validation."""

import json
import math
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from bench.common.errors import BenchError
from bench.common.files import atomic_file
from bench.common.spreadsheet import write_lines
from bench.common.table_files import SUFFIXES, format_of
from bench.shipping.classifier import Classifier
from bench.shipping.errors import ErrorWatch
from bench.shipping.review import write_review
from bench.shipping.runtime import Answer
from bench.shipping.verdicts import VERDICTS

_NUMBERS = ("probability", "aleatoric", "epistemic", "score")
_LINES_AT_ONCE = 1024


def predict_files(classifier: Classifier, paths: Sequence[Path], form: str, out: Path | None) -> None:
    if form == "table" and out and out.suffix.lower() in (".csv", ".json", ".html"):
        form = out.suffix.lower()[1:]
    if form == "table" and out and format_of(out) in SUFFIXES and out.suffix.lower() != ".txt":
        raise BenchError(f"answers cannot be written as {out.suffix}. End --out in .csv, .json, .html or .txt.")
    if form == "html" and not out and sys.stdout.isatty():
        raise BenchError("a page cannot be shown in a terminal. Add --out review.html.")
    if out and out.exists():
        raise BenchError(f"{out} exists, and is left alone. Remove it, or choose another --out.")
    kind, counts, watch = classifier._info.kind, Counter[str](), classifier._watch()
    errors = ErrorWatch(classifier.classes, classifier.bound)
    # Answers that scroll through the terminal would tear a bar, and show the progress themselves.
    shows_bar = sys.stderr.isatty() and (bool(out) or not sys.stdout.isatty())
    total = kind.count_new(paths) if shows_bar else None
    with tqdm(total=total, unit=f" {kind.noun}s", disable=not shows_bar, leave=False) as bar:

        def counted(answer: Answer) -> Answer:
            bar.update()
            counts[answer.verdict] += 1
            errors.add(answer)
            if watch:
                watch.add(answer)
            return answer

        answers = map(counted, classifier.stream(paths, on_skip=lambda text: bar.write(f"warning: {text}", sys.stderr)))
        if (first := next(answers, None)) is None:
            raise BenchError(f"there is no readable {kind.noun} to score. Check that these paths hold {kind.name}.")
        id_column = kind.roles.id if kind.roles and first.id is not None else ""
        with _opened(out) as stream:
            if form == "html":
                write_review(chain([first], answers), classifier.classes, kind, watch, stream)
            else:
                write_answers(chain([first], answers), classifier.classes, form, stream, id_column)
    # CSV, JSON and HTML stay pure.
    end = sys.stdout if form == "table" or out else sys.stderr
    print("\n" + ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS) + ".", file=end)
    if watch:
        print((drift := watch.result()).summary, file=end, flush=True)
        if drift.warning:
            print(f"warning: {drift.warning}", file=sys.stderr)
    if found := errors.result():
        print(found.summary, file=end, flush=True)
        if found.warning:
            print(f"warning: {found.warning}", file=sys.stderr)


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    with atomic_file(out) as draft, draft.open("w", encoding="utf-8") as stream:
        yield stream


def write_answers(
    answers: Iterator[Answer], classes: Sequence[str], form: str, stream: TextIO, id_column: str = ""
) -> None:
    if id_column in ("file", "class", "verdict", "set", "probs", "reason", *_NUMBERS):
        id_column += " (ID)"
    if form == "csv":
        write_lines((_line(each, id_column) for each in answers), stream)
    elif form == "json":
        _write_json(answers, classes, stream, id_column)
    else:
        _write_table((_line(each, id_column) for each in answers), stream)


def _line(answer: Answer, id_column: str) -> dict[str, Any]:
    named = {id_column: answer.id} if id_column else {}
    reason = {} if answer.reason is None else {"reason": answer.reason}
    numbers = {name: _number(getattr(answer, name)) for name in _NUMBERS}
    members = {} if answer.label_set is None else {"set": " | ".join(answer.label_set) or "(empty)"}
    return {
        **named,
        "file": answer.file,
        "class": answer.label,
        "verdict": answer.verdict,
        **numbers,
        **members,
        **reason,
    }


def _number(value: float | None) -> float | None:
    """JSON has no NaN or infinity, and adding zero takes the sign off -0.0."""
    return value + 0.0 if value is not None and math.isfinite(value) else None


def _write_json(answers: Iterable[Answer], classes: Sequence[str], stream: TextIO, id_column: str) -> None:
    for number, answer in enumerate(answers):
        members = {} if answer.label_set is None else {"set": answer.label_set}
        whole = (
            _line(answer, id_column) | {"probs": dict(zip(classes, map(_number, answer.probs), strict=True))} | members
        )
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
            print("  ".join(cells).rstrip(), file=stream)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value if value.isprintable() else ascii(value)
    return "n/a" if value is None else f"{value:z.3f}"
