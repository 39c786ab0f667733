"""Tables and failures in the terminal."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bench.common.console import say
from bench.common.words import counted
from bench.core.blocks import Cell
from bench.plugins.registry import Registry
from bench.store.folder import Failure
from bench.typesetting.layout import TableLayout


def print_table(table: TableLayout, console: Console) -> None:
    table = table.text_only()
    parts = [_drawn(table, console)]
    if (parts[0].width or 0) > console.width and console.is_terminal:
        parts = _fitted(replace(table, rows=[list(map(_tight, row)) for row in table.rows]), console)
    console.print()
    _paragraph(console, table.caption, "bold")
    for part in parts:
        console.print(part, crop=False)
    for note in table.notes:
        _paragraph(console, note, "dim")


def _fitted(table: TableLayout, console: Console) -> list[rich.table.Table]:
    """In as few parts as fit the terminal. A layout's own estimate lets text wrap, so each try is measured."""
    for characters in range(2 * console.width, 0, -8):
        parts = [_drawn(part, console) for part in table.parts(characters)]
        if all((part.width or 0) <= console.width for part in parts):
            return parts
    return [_drawn(table, console)]


def _paragraph(console: Console, text: str, style: str) -> None:
    console.print(Text(text, style), soft_wrap=not console.is_terminal)


def _tight(cell: Cell) -> Cell:
    text = re.sub(r"(?<![\d.])0\.", ".", cell.text).replace(" ± ", "±")
    return replace(cell, text=text) if "±" in cell.text else cell


def _drawn(table: TableLayout, console: Console) -> rich.table.Table:
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, column in enumerate(table.columns):
        opens_group = index == 0 or table.columns[index - 1].group != column.group
        heading = f"{column.group if opens_group else ''}\n{column.title}" if table.groups else column.title
        shown.add_column(Text(heading), justify="left" if column.align == "left" else "right", no_wrap=True)
    for heading, tag, row in zip(table.headings, table.tags, table.rows, strict=True):
        if heading:
            shown.add_row(Text(heading, "italic"))
        first, *others = (Text(c.text, "bold" if c.bold else "underline" if c.underline else "") for c in row)
        shown.add_row(first.append(f" ({tag})" if tag else "", "reverse"), *others)
    # At its natural width: in a narrow terminal, a number that is cut short would be a wrong number.
    shown.width = console.measure(shown, options=console.options.update(width=1000)).maximum
    return shown


def print_failures(failures: Sequence[Failure], out: Path, console: Console) -> None:
    if failures:
        say(console, f"\n{counted(len(failures), 'job')} failed. The same command tries again.", "bold red")
    for failure in failures:
        say(console, f"  {failure.job}: {failure.cause}")
        if failure.log:
            say(console, f"    log: {out / failure.log}")


def warn_of_broken(registry: Registry, console: Console) -> None:
    for cause in registry.broken.values():
        say(console, f"warning: a plugin did not load, and is left out. {cause}")
    for name, file in registry.replaced.items():
        say(console, f"note: {file} takes the place of the shipped plugin {name!r}.")
