"""A run folder's state, for `bench status`."""

from collections import Counter

from rich.console import Console

from bench.core.report import Column, Table
from bench.reporting.layout import Layout
from bench.reporting.terminal import print_failures, print_table, say
from bench.store.results import Results
from bench.store.runs import STATUSES


def print_status(results: Results, console: Console) -> None:
    columns = [Column(title, align="left") for title in ("Row", *map(str.capitalize, STATUSES))]
    for comparison in results.comparisons:
        lines = [
            [row.label, *(" ".join(str(r.spec.seed) for r in row.runs if r.status == state) for state in STATUSES)]
            for row in comparison.rows
        ]
        print_table(Layout.of(Table("status", f"Seeds on {comparison.name}", columns, lines)), console)
    counts = Counter(run.status for run in results.runs)
    say(console, "\n" + ", ".join(f"{counts[state]} {state}" for state in STATUSES) + ".")
    failures = [run.failure for run in results.runs if run.failure and run.status == "failed"]
    print_failures(list(dict.fromkeys(failures)), results.out, console)
