"""What the searches of `bench tune` found, for its own output and for the report."""

from collections.abc import Sequence

from bench.core.report import Column, Table
from bench.core.words import counted
from bench.reporting.wording import number
from bench.store.measures import METRICS
from bench.store.searches import Search, Trial


def summary_table(name: str, label: str, searches: Sequence[Search], digits: int = 3) -> Table:
    """Of searches on the same data."""
    objectives = list(dict.fromkeys(search.objective for search in searches))
    shown = [*objectives, "accuracy"]
    columns = [Column("Method", align="left"), Column("Trials"), Column("Best")]
    columns += [Column(side, group=METRICS[metric].title) for metric in shown for side in ("Default", "Tuned")]
    lines, notes = [], []
    for search in searches:
        best, failed = search.best, sum(trial.merit is None for trial in search.trials)
        lines.append([search.label, str(len(search.trials)) + f" ({failed} failed)" * bool(failed)])
        lines[-1] += [str(best.number) if best else "none"]
        lines[-1] += [measured(trial, metric, digits) for metric in shown for trial in (search.trials[0], best)]
        if best is None:
            notes.append(f"{search.label}: every trial failed. The first {search.trials[0].note}")
        else:
            caveat = f" No trial reached the floor, so this is the most accurate one, {best.note}." * bool(best.note)
            if not best.note and (fault := search.trials[0].note):
                caveat = f" The default could not win: {fault.rstrip('.')}."
            notes.append(f"{search.label}: {setting(best)}.{caveat}")
    notes += [f"The best trial has {rule}." for rule in dict.fromkeys(search.rule for search in searches)]
    budgets = sorted({len(search.trials) for search in searches})
    budget = f"Every row had {counted(budgets[0], 'trial')}" if len(budgets) == 1 else "The budgets differ"
    notes.append(f"{budget}, each with the seed 0. A winner's validation values flatter it: compare on the test sets.")
    return Table(name, f"{label}: the searches, on validation data.", columns, lines, notes=notes)


def measured(trial: Trial | None, metric: str, digits: int) -> str:
    return number(trial.measured[metric], digits) if trial and metric in trial.measured else "n/a"


def setting(trial: Trial) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in trial.values.items())
