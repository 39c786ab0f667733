"""The commands that work on what a run folder has stored."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bench
from bench.cli import options
from bench.cli.options import terminal
from bench.common.errors import BenchError
from bench.common.files import expanded
from bench.common.words import names_in


def report(
    sources: Annotated[
        list[Path], Argument(metavar="OUT...", help="A run folder; or several, or results.csv files, to merge.")
    ],
    methods: Annotated[list[str] | None, Option(metavar="A,B", help="Only these rows, in this order.")] = None,
    pairs: Annotated[list[str] | None, Option(metavar="A,B", help="Only these pairs.")] = None,
    label: Annotated[list[str] | None, Option(metavar="ROW=TEXT", help="What to call a row. Repeatable.")] = None,
    metrics: Annotated[
        list[str] | None, Option(metavar="A,B", help="The main table's columns.  [default: those that fit the rows]")
    ] = None,
    digits: Annotated[int, Option(metavar="N", help="Digits after the point; two fewer in percent.")] = 3,
    mark: Annotated[str, Option(metavar="best|ties", help="Bold for the best, or for all that tie with it.")] = "best",
    percent: Annotated[bool, Option("--percent", help="Give the tables' shares in percent.")] = False,
    families: Annotated[bool, Option("--families", help="Group the rows by their kind of method.")] = False,
    histograms: Annotated[bool, Option(help="The small histograms in the main table.")] = True,
    latex_label: Annotated[
        list[str] | None, Option(metavar="ROW=LATEX", help="A row's name in raw LaTeX. Repeatable.")
    ] = None,
    plot: Annotated[list[str] | None, Option(metavar="A,B", help="The figures' rows.  [default: ten leaders]")] = None,
    selection: Annotated[
        str, Option(metavar="NAME", help="Only this one of the run's selections, also in the figures.")
    ] = "",
    sections: options.Sections = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write DIR/report.  [default: OUT, or runs/merged for a merge]")
    ] = None,
    plugins: options.Plugins = None,
) -> None:
    """Rebuild the report from what is stored. It needs no data set."""
    from bench.common.console import say
    from bench.plugins.registry import Registry
    from bench.reporting.build import chosen_sections, write_report
    from bench.reporting.terminal import warn_of_broken
    from bench.results.measures import metrics_in
    from bench.results.results import Results
    from bench.results.view import View

    registry, console = Registry(plugins or ()), terminal()
    paths = [expanded(source) for source in sources]
    home = out or (paths[0] if len(paths) == 1 and not paths[0].is_file() else Path("runs/merged"))
    shown = chosen_sections(names_in(sections), registry)
    view = View(
        rows=names_in(methods),
        labels=_labels(label, "--label"),
        metrics=names_in(metrics),
        digits=digits,
        selection=selection,
        sections=shown,
        pairs=names_in(pairs),
        latex_labels=_labels(latex_label, "--latex-label"),
        mark=mark,
        percent=percent,
        families=families,
        histograms=histograms,
        plot=names_in(plot),
    )
    results = Results(expanded(home), paths, view, metrics_in(registry))
    write_report(results, registry, console, always=True)
    for run in results.conflicts:
        say(console, f"warning: the sources disagree about {run}. A folder wins over a table, and else the last given.")
    warn_of_broken(registry, console)


def _labels(given: list[str] | None, option: str) -> dict[str, str]:
    split = [text.partition("=") for text in given or ()]
    if faulty := [row + equals for row, equals, label in split if not label.strip()]:
        raise BenchError(f'{option} takes ROW=TEXT, such as "edl=Evidential", not {faulty[0]!r}.')
    return {row: label.strip() for row, _, label in split}


def status(out: options.Out) -> None:
    """Show which runs are done, running, failed (and why) or missing."""
    from bench.workflows.status import print_status

    print_status(bench.load(out), terminal())


def clean(out: options.Out, yes: Annotated[bool, Option("--yes", help="Remove them.")] = False) -> None:
    """List the stored results that no current row uses, with their sizes."""
    from bench.workflows.clean import clean

    clean(out, terminal(), remove=yes)


def sync(out: options.Out, tracking: options.Tracking = None) -> None:
    """Log to MLflow whatever it lacks of a run folder."""
    from bench.workflows import sync as syncing

    print(syncing.sync(out, tracking))
