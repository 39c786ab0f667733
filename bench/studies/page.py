"""Runs a study by name, and writes its page and its CSV."""

import inspect
from pathlib import Path
from typing import Any

from rich.console import Console

from bench.core.errors import choose
from bench.core.files import file_name
from bench.jobs.grid import Grid
from bench.reporting.build import replacing
from bench.reporting.sections import build_section, write_page
from bench.reporting.terminal import print_table, say
from bench.store.spreadsheet import write_frame
from bench.studies.disentangle import disentangle
from bench.studies.lab import Lab
from bench.studies.synthetic import synthetic
from bench.studies.trade_off import trade_off

STUDIES = {"synthetic": synthetic, "disentangle": disentangle, "lambda": trade_off}


def run_study(name: str, console: Console, **options: Any) -> Lab:
    import pandas as pd

    name = choose("study", name, STUDIES)
    lab = Lab(Grid(name, settings={"gan.bank": True}).with_options(**options), console)
    findings = STUDIES[name](lab)
    folder = lab.store.root / (name if name == "synthetic" else f"{name}-{file_name(lab.pair().name)}")
    with replacing(folder) as draft:
        write_frame(pd.DataFrame(findings.lines), draft / f"{name}.csv")
        file = Path(inspect.getfile(STUDIES[name]))
        sections = [build_section(title, title, blocks, file, draft) for title, blocks in findings.sections.items()]
        write_page(draft, findings.title, findings.lead, f"{name}.csv", sections)
    for section in sections:
        for table in section.tables:
            print_table(table, console)
        if section.failure:
            say(console, f"warning: a section of the page could not be built. {section.failure}")
    say(console, f"\nPage: {folder / 'index.html'}")
    return lab
