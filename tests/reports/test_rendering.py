"""The report in a real browser, and through a real LaTeX."""

import shutil
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

from bench import Results, figures
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.reporting.latex import escape
from bench.results.view import View
from tests.reports.enlarged import enlarged
from tests.support import FAILED_SECTION, write

pytestmark = pytest.mark.slow

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
AWKWARD = {"edl": "[é_1] & <b>$\\bad{ 50%~#^ 中", "ordinary": '*ß "λ" <script>throw 1</script>'}


@pytest.fixture
def report(small_demo):
    write_report(
        Results(Path("out"), [small_demo.out], View(labels=AWKWARD, families=True, percent=True)),
        Registry(),
        Console(quiet=True),
    )
    assert FAILED_SECTION not in Path("out/report/index.html").read_text()
    return Path("out/report").absolute()


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def inspect_page(page):
    """The images that the browser could not show, its script errors, and all that it fetched from off the disk."""
    from playwright.sync_api import sync_playwright

    errors, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "google-chrome"), args=QUIET)
        tab = browser.new_context(offline=True).new_page()
        tab.on("pageerror", lambda error: errors.append(error.message))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        links = tab.evaluate("[...document.links].map(link => link.getAttribute('href'))")
        browser.close()
    dead = [link for link in links if not link.startswith("#") and not (page.parent / link).is_file()]
    return len(widths), widths.count(0), errors, [url for url in requests if not url.startswith("file:")], dead


def test_the_page_has_no_broken_image_script_error_or_remote_request(report):
    assert inspect_page(report / "index.html") == (len(list(report.glob("figures/*.png"))), 0, [], [], [])


def test_the_browser_check_sees_each_fault():
    page = write(
        "bad.html", '<img src="http://127.0.0.1:9/x.png"><a href="gone.tex">x</a><script>throw Error("e")</script>'
    )
    assert inspect_page(page) == (1, 1, ["e"], ["http://127.0.0.1:9/x.png"], ["gone.tex"])


def test_every_tex_file_and_pdf_figure_compiles_within_the_margins(report):
    tables = [rf"\input{{tables/{file.name}}}\clearpage" for file in sorted(report.glob("tables/*.tex"))]
    figures = [
        rf"\noindent\includegraphics[width=\linewidth]{{figures/{file.name}}}\par" for file in report.glob("*/*.pdf")
    ]
    # Every character that has LaTeX of its own, which few labels have.
    settable = [each for each in map(chr, range(0x3000)) if "(U+" not in escape(each)]
    tables.append(escape(" ".join(settable)))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,xcolor}\begin{document}\sloppy"
    write(report / "all.tex", "\n".join([preamble, *tables, *figures, r"\end{document}"]))
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=report, capture_output=True, text=True, errors="replace")
    assert len(tables) >= 10
    assert done.returncode == 0, done.stdout[-3000:]
    assert "Overfull \\hbox" not in done.stdout


def test_fifty_rows_on_eight_ood_sets_fit_the_screen_and_look_distinct(small_demo):
    from playwright.sync_api import sync_playwright

    results = Results(enlarged(small_demo, Path("out").absolute(), {"wide": 60}, seeds=2, ood_sets=8, rows=50))
    write_report(results, Registry(), Console(quiet=True))
    (comparison,) = results.comparisons
    for rows in (comparison.rows, comparison.figure_rows):
        assert len({str(figures.line_of(row)) for row in rows}) == len(rows)
    assert len(comparison.figure_rows) == 10
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "google-chrome"), args=QUIET)
        tab = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}).new_page()
        tab.goto((results.out / "report/index.html").as_uri())
        assert tab.locator("table").first.bounding_box()["y"] < 600
        assert not tab.locator("#roc img").first.is_visible()
        tab.click("nav >> text=ROC curves")
        tab.locator("#roc img").first.wait_for(timeout=5000)
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        excess = tab.evaluate("[...document.querySelectorAll('html, .scroll')].map(e => e.scrollWidth - e.clientWidth)")
        browser.close()
    assert len(excess) > 10
    assert max(excess) == 0
