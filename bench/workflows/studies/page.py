"""Runs a study by name, and writes its page and its CSV."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from bench.common.errors import choose
from bench.common.files import file_name
from bench.common.spreadsheet import write_frame
from bench.config.grid import Grid
from bench.core.blocks import Block
from bench.reporting.build import replacing
from bench.reporting.page import write_page
from bench.reporting.sections import build_section
from bench.reporting.terminal import print_table
from bench.workflows.studies.disentangle import disentangle
from bench.workflows.studies.study import DryRunEnded, Study
from bench.workflows.studies.synthetic import synthetic
from bench.workflows.studies.trade_off import trade_off

STUDIES = {"synthetic": synthetic, "disentangle": disentangle, "lambda": trade_off}


def run_study(name: str, console: Console, *, dry_run: bool = False, **options: Any) -> Study:
    import pandas as pd

    name = choose("study", name, STUDIES)
    study = Study(Grid(name, settings={"gan.bank": True}).with_options(**options), console, dry_run=dry_run)
    try:
        page = STUDIES[name](study)
    except DryRunEnded:
        return study
    folder = study.store.root / (name if name == "synthetic" else f"{name}-{file_name(study.pair().name)}")
    with replacing(folder) as draft:
        write_frame(pd.DataFrame(page.lines), draft / f"{name}.csv")
        file = Path(inspect.getfile(STUDIES[name]))
        sections = [
            build_section(title, title, partial(_of_no_pair, blocks), file, draft)
            for title, blocks in page.sections.items()
        ]
        write_page(draft, page.title, page.lead, f"{name}.csv", sections)
    for section in sections:
        for table in section.tables:
            print_table(table, console)
        if section.failure:
            study.say(f"warning: a section of the page could not be built. {section.failure}")
    study.say(f"\nPage: {folder / 'index.html'}")
    return study


def _of_no_pair(blocks: Callable[[], Iterable[Block]]) -> Iterator[tuple[str, Block]]:
    return (("", block) for block in blocks())
