"""The report through a real LaTeX."""

import shutil
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

from bench import Results
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.reporting.latex import escape
from bench.results.view import View
from tests.support import FAILED_SECTION, write

pytestmark = pytest.mark.slow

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
    command = [
        shutil.which("pdflatex") or pytest.skip("pdflatex is not installed"),
        "-interaction=nonstopmode",
        "-halt-on-error",
        "all.tex",
    ]
    done = subprocess.run(command, cwd=report, capture_output=True, text=True, errors="replace")
    assert len(tables) >= 10
    assert done.returncode == 0, done.stdout[-3000:]
    assert "Overfull \\hbox" not in done.stdout
