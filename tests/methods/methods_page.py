"""Writes `docs/methods.md`: `python -m tests.methods.methods_page`."""

import inspect
import json
from itertools import groupby

from bench.config.grid import Grid
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.workflows.catalogue import entries
from tests.sources.recorded import KINDS, record_of
from tests.support import ROOT

PAGE = ROOT / "docs/methods.md"
HEAD = """\
# Methods

Each name links to its file, which has the formula and the citation. `bench list` has the parameters. This page is
written by `python -m tests.methods.methods_page`.

A method that needs *a trained network* is derived from another row, `ordinary` by default. One that needs *pixels*
cannot run on a frozen backbone's features. The cost is in passes through the network for each image, at the defaults.
*Gives* says what is the method's own; a row that gives only a score or sets keeps its parent's probabilities. Every row
has an aleatoric value.
"""


AUGMENTATIONS = """\
## Augmentations

`--set augment=NAME` gives one to [any trained method](commands.md#rows-that-compose).

| Name | What it does |
|---|---|"""

SOURCES = """\
## What each was checked against

Each source's code was run on small seeded inputs, and [a test](../tests/sources) holds ours to the numbers that it
gave. Defaults follow the authors' code, at its settings for CIFAR-10 where it has several. A method's file says where
it differs on purpose, and why. The last column has the settings at which the two were compared, where those are not
the defaults. The grid `openood` has those of OpenOOD.

| Method | Source | Compared | With the settings |
|---|---|---|---|"""


def source_lines(method):
    sources, why_none = record_of(method)
    if not sources:
        yield f"| `{method}` | None. {why_none} | | |"
    for number, each in enumerate(sources):
        compared = ", ".join(dict.fromkeys(name.partition(":")[0] for name in each.values))
        settings = ", ".join(f"`{name}={json.dumps(value).strip(chr(34))}`" for name, value in each.settings.items())
        source = f"{KINDS[each.kind]}: {each.repository} at `{each.commit}`"
        yield f"| {f'`{method}`' * (not number)} | {source} | {compared} | {settings} |"


def page():
    rows, lines = Rows(Grid("list"), Registry(look_here=False)), [HEAD]
    for family, members in groupby(entries(rows).items(), lambda each: each[1].family):
        lines += [f"## {family}", "", "| Row | Needs | Costs | Gives |", "|---|---|---|---|"]
        for name, entry in members:
            link = f"[`{name}`](../methods/{rows.method_of(name).file.name})"
            lines.append(f"| {link} | {entry.needs} | {entry.cost} | {entry.gives} |")
        lines.append("")
    lines += [AUGMENTATIONS]
    for name, found in sorted(rows.registry.augmentations.items()):
        summary = inspect.getmodule(found.plugin).__doc__.partition("\n")[0]
        lines.append(f"| [`{name}`](../augmentations/{found.file.name}) | {summary} |")
    checked = sorted([*rows.registry.methods, *rows.registry.augmentations])
    lines += ["", SOURCES, *(line for method in checked for line in source_lines(method)), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
