"""The tables of `docs/results.md` are those that the committed results give."""

from pathlib import Path

from rich.console import Console

from bench import Results
from bench.core.registry import Registry
from bench.reporting.build import write_report
from bench.store.view import View
from tests.support import ROOT

SHOWN = ("svhn-cifar10-id-only", "svhn-cifar10-published")


def table_lines(file):
    return [line for line in file.read_text(encoding="utf-8").splitlines() if line.startswith(("| ", "- "))]


def test_the_page_has_the_tables_and_notes_of_the_committed_results():
    results = Results(Path("out"), [ROOT / "docs/results/results.csv"], View(sections=["poster", "published"]))
    write_report(results, Registry(), Console(quiet=True))
    main, published = (table_lines(Path(f"out/report/tables/{name}.md")) for name in SHOWN)
    assert table_lines(ROOT / "docs/results.md") == list(dict.fromkeys(main)) + [
        line for line in published if line.startswith("| ") or line not in main
    ]
