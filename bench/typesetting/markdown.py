"""Tables as GitHub's Markdown."""

import re

from bench.core.blocks import Cell
from bench.typesetting.layout import TableLayout


def escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text).replace("\n", " ")


def table_to_markdown(table: TableLayout) -> str:
    table = table.text_only()
    # Markdown cannot span columns, so each repeats its group.
    titles = ["<br>".join(map(escape, filter(None, [each.group, each.title]))) for each in table.columns]
    rules = [":--" if each.align == "left" else "--:" for each in table.columns]
    rows = []
    for heading, row in zip(table.headings, table.rows, strict=True):
        rows += [[f"*{escape(heading)}*", *[""] * (len(row) - 1)]] if heading else []
        rows.append(list(map(_cell, row)))
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rules, *rows))
    notes = "\n".join(f"- {escape(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [escape(table.caption), body, notes])) + "\n"


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    return f"**{text}**" if cell.bold else f"<ins>{text}</ins>" if cell.underline else text
