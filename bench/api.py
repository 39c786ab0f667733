"""`bench.run` and `bench.load`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.store.results import Results


def run(
    grid: str | Path = "demo",
    *,
    out: str | Path | None = None,
    methods: Sequence[str] | str | None = None,
    pairs: Sequence[str] | str | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    set: Mapping[str, object] | Sequence[str] | None = None,
    data: str | Path | None = None,
    plugins: Sequence[str | Path] | str | Path | None = None,
    devices: str | None = None,
    workers: int | None = None,
    tracking: str | None = None,
    sections: Sequence[str] | str | None = None,
    quiet: bool = False,
) -> Results:
    """What `bench run` does, with its options as arguments.

    Bad input raises `BenchError` before any job starts. A failed job does not raise: see the frame's `status`.
    """
    from rich.console import Console

    from bench.jobs.grid import load_grid
    from bench.jobs.session import Session
    from bench.reporting.terminal import print_failures

    asked = load_grid(grid).with_options(
        out=out,
        methods=methods,
        pairs=pairs,
        seeds=seeds,
        epochs=epochs,
        set=set,
        data=data,
        plugins=plugins,
        devices=devices,
        workers=workers,
        tracking=tracking,
        sections=sections,
    )
    console = Console(quiet=quiet)
    outcome = Session(asked, console).run()
    print_failures(outcome.failures, outcome.results.out, console)
    return outcome.results


def load(out: str | Path) -> Results:
    """The results stored in a run folder. It needs no data set, no plugin and no torch."""
    return Results(Path(out).expanduser().resolve())
