"""A run folder's state, for `bench status`."""

from collections import Counter

from rich.console import Console

from bench.core.report import Column, Table
from bench.reporting.layout import Layout
from bench.reporting.terminal import print_failures, print_table, say
from bench.store.comparisons import Row
from bench.store.results import Results
from bench.store.runs import STATUSES


def print_status(results: Results, console: Console) -> None:
    columns = [Column(title, align="left") for title in ("Row", *map(str.capitalize, STATUSES))]
    for comparison in results.comparisons:
        lines = [[row.label, *(_seeds(row, state) for state in STATUSES)] for row in comparison.rows]
        explained = (
            (row, run) for row in comparison.rows for run in row.runs if run.status == "missing" and run.reason
        )
        notes = [f"{row.label}, seed {run.spec.seed}: {run.reason}." for row, run in explained]
        print_table(Layout.of(Table("status", comparison.name, columns, lines, notes=notes)), console)
    counts = Counter(run.status for run in results.runs)
    say(console, "\n" + ", ".join(f"{counts[state]} {state}" for state in STATUSES) + ".")
    failures = [run.failure for run in results.runs if run.failure and run.status == "failed"]
    print_failures(list(dict.fromkeys(failures)), results.out, console)


def _seeds(row: Row, state: str) -> str:
    seeds = [str(run.spec.seed) for run in row.runs if run.status == state]
    return f"seed{'s' * (len(seeds) > 1)} {' '.join(seeds)}" if seeds else ""
