"""Fills `docs/results.md` from the committed results: `python -m tests.reports.results_page`.

A table stands between `<!-- NAME of ROW,ROW,… -->` and `<!-- end -->`, where NAME is its file in `report/tables/`.
"""

import re
import tempfile
from pathlib import Path

from rich.console import Console

from bench import Results
from bench.core.registry import Registry
from bench.reporting.build import write_report
from bench.store.view import View
from tests.support import ROOT

PAGE, RESULTS = ROOT / "docs/results.md", ROOT / "docs/results/results.csv"
BLOCK = re.compile(r"^(<!-- (\S+) of (\S+) -->\n).*?^(?=<!-- end -->)", re.DOTALL | re.MULTILINE)


def table_lines(name, rows):
    with tempfile.TemporaryDirectory() as out:
        results = Results(Path(out), [RESULTS], View(rows=rows, sections=["poster", "published"]))
        write_report(results, Registry(), Console(quiet=True))
        return Path(out, f"report/tables/{name}.md").read_text(encoding="utf-8").splitlines()


def filled(page):
    """A note is given only under the first table that has it."""
    notes = set()

    def fill(block):
        opening, name, rows = block.groups()
        lines = [line for line in table_lines(name, rows.split(",")) if line not in notes]
        notes.update(line for line in lines if line.startswith("- "))
        return opening + "\n".join(lines).strip() + "\n\n"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
