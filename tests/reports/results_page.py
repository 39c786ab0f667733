"""Fills `docs/results.md` from the committed results: `python -m tests.reports.results_page`.

A table stands between `<!-- NAME of ROW,ROW,… -->` and `<!-- end -->`, where NAME is its file in `report/tables/`.
`<!-- PAIR-gaps of ROW/ROW,… -->` gives the paired differences on which the verdicts rest.
"""

import re
import tempfile
from functools import cache
from pathlib import Path

from rich.console import Console

from bench import Column, Results, Table, stats
from bench.core.registry import Registry
from bench.reporting import wording
from bench.reporting.build import write_report
from bench.reporting.layout import Layout
from bench.reporting.markdown import table_to_markdown
from bench.store.measures import METRICS
from bench.store.view import View
from tests.support import ROOT

PAGE, RESULTS = ROOT / "docs/results.md", ROOT / "docs/results/results.csv"
BLOCK = re.compile(r"^(<!-- (\S+) of (\S+) -->\n).*?^(?=<!-- end -->)", re.DOTALL | re.MULTILINE)
GAPS = [("auroc", "paper"), ("auroc", "id-only"), ("accuracy", "paper"), ("ece", "paper")]


@cache
def tables(rows):
    with tempfile.TemporaryDirectory() as out:
        results = Results(Path(out), [RESULTS], View(rows=rows.split(","), sections=["poster", "published"]))
        write_report(results, Registry(), Console(quiet=True))
        return {file.stem: file.read_text(encoding="utf-8").splitlines() for file in Path(out).rglob("tables/*.md")}


def markdown(columns, lines):
    return table_to_markdown(Layout.of(Table("", "", columns, lines))).splitlines()


def gap_lines(pair, matches):
    (comparison,) = [each for each in Results(RESULTS.parent, [RESULTS]).comparisons if each.name == pair]
    rows = {row.name: row for row in comparison.rows}

    def gap(first, second, metric, selection):
        _, ood_set = comparison.columns([metric])[0]
        ours, theirs = (row.by_seed(metric, selection, ood_set) for row in (first, second))
        assert ours.keys() == theirs.keys()
        found = stats.paired(list(ours.values()), [theirs[seed] for seed in ours])
        return f"{wording.number(found.mean, 3, signed=True)} {wording.interval(found.low, found.high, 3)}"

    columns = [Column(title, align="left") for title in ("This row", "less this")]
    columns += [Column(selection, group=METRICS[metric].title) for metric, selection in GAPS]
    lines = []
    for match in matches.split(","):
        first, second = (rows[name] for name in match.split("/"))
        lines.append([first.label, second.label, *(gap(first, second, *column) for column in GAPS)])
    return markdown(columns, lines)


def filled(page):
    """A note is given only under the first table that has it."""
    notes = set()

    def fill(block):
        opening, name, rows = block.groups()
        table = gap_lines(name.removesuffix("-gaps"), rows) if name.endswith("-gaps") else tables(rows)[name]
        lines = [line for line in table if line not in notes]
        notes.update(line for line in lines if line.startswith("- "))
        return opening + "\n".join(lines).strip() + "\n\n"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
