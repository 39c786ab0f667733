"""Checks a row by name."""

from collections.abc import Iterator

import torch
from rich.console import Console

from bench.authoring.checks import run_checks
from bench.authoring.trial import Trial
from bench.core.registry import Registry
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.jobs.grid import Grid
from bench.jobs.job import THREADS
from bench.jobs.rows import Rows
from bench.jobs.trees import grow
from bench.reporting.terminal import say


def check_row(name: str, grid: Grid) -> Iterator[tuple[str, str | None]]:
    rows = Rows(grid, Registry(grid.plugins))
    pair = rows.pair("digits")
    tree = grow(rows.choose(name), pair, rows, sweep=False)
    return run_checks(Trial(tree, load_pair(pair, DataFolder.at(grid.data))))


def print_checks(name: str, grid: Grid, console: Console) -> bool:
    """Whether all passed."""
    torch.set_num_threads(THREADS)
    faults = []
    for title, fault in check_row(name, grid):
        say(console, f"FAILED  {title}: {fault}" if fault else f"ok      {title}", "red" * bool(fault))
        faults += [fault] * bool(fault)
    return not faults
