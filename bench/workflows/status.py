"""A run folder's state, for `bench status`."""

from collections import Counter

from rich.console import Console

from bench.common.console import say
from bench.common.words import plural
from bench.core.blocks import Column, Table
from bench.reporting.terminal import print_failures, print_table
from bench.reporting.wording import replaced_weights
from bench.results.results import Results
from bench.results.rows import Row
from bench.results.runs import Status
from bench.typesetting.layout import TableLayout


def print_status(results: Results, console: Console) -> None:
    columns = [Column(title, align="left") for title in ("Row", *map(str.capitalize, Status))]
    for comparison in results.comparisons:
        lines = [[row.label, *(_seeds(row, state) for state in Status)] for row in comparison.rows]
        missing = ((row, run) for row in comparison.rows for run in row.runs if run.status == Status.MISSING)
        notes = [f"{row.label}, seed {run.spec.seed}: {run.reason}." for row, run in missing if run.reason]
        notes += replaced_weights(comparison.rows)
        print_table(TableLayout.of(Table("status", comparison.name, columns, lines, notes=notes)), console)
    counts = Counter(run.status for run in results.runs)
    say(console, "\n" + ", ".join(f"{counts[state]} {state}" for state in Status) + ".")
    failures = [run.failure for run in results.runs if run.failure and run.status == Status.FAILED]
    print_failures(list(dict.fromkeys(failures)), results.out, console)


def _seeds(row: Row, state: Status) -> str:
    seeds = [str(run.spec.seed) for run in row.runs if run.status == state]
    return f"{plural('seed', len(seeds))} {' '.join(seeds)}" if seeds else ""
