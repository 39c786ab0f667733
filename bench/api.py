"""`bench.run`, `bench.load` and `bench.load_model`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.files import expanded
from bench.store.results import Results

if TYPE_CHECKING:
    from bench.shipping.classifier import Classifier


def run(
    grid: str | Path | None = None,
    *,
    out: str | Path | None = None,
    methods: Sequence[str] | str | None = None,
    pairs: Sequence[str] | str | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    epochs: int | None = None,
    backbone: str | None = None,
    image_size: int | None = None,
    set: Mapping[str, object] | Sequence[str] | None = None,
    images: str | Path | None = None,
    ood: Sequence[str | Path] | str | Path | None = None,
    hold_out: Sequence[str] | str | None = None,
    val_ood: str | Path | None = None,
    train_ood: str | Path | None = None,
    data: str | Path | None = None,
    plugins: Sequence[str | Path] | str | Path | None = None,
    devices: str | None = None,
    workers: int | None = None,
    job_timeout: float | str | None = None,
    ray: str | None = None,
    shard: str | None = None,
    tracking: str | None = None,
    sections: Sequence[str] | str | None = None,
    quiet: bool = False,
) -> Results:
    """What `bench run` does, with its options as arguments.

    Bad input raises `BenchError` before any job starts. A failed job does not raise: see the frame's `status`.
    """
    options = {name: value for name, value in locals().items() if name != "quiet"}
    from rich.console import Console

    from bench.jobs.grid import asked_grid
    from bench.jobs.session import Session
    from bench.reporting.terminal import print_failures

    console = Console(quiet=quiet)
    outcome = Session(asked_grid(**options), console).run()
    print_failures(outcome.failures, outcome.results.out, console)
    return outcome.results


def load(out: str | Path) -> Results:
    """The results stored in a run folder. It needs no data set, no plugin and no torch."""
    return Results(expanded(out))


def load_model(
    folder: str | Path, *, plugins: Sequence[str | Path] | str | Path | None = None, device: str = "cpu"
) -> "Classifier":
    """A model that `bench export` wrote. No code from its folder is run; `plugins` names your own method's file."""
    from bench.jobs.placement import find_slots
    from bench.shipping.classifier import Classifier

    paths = [plugins] if isinstance(plugins, str | Path) else plugins or ()
    return Classifier(expanded(folder), list(map(expanded, paths)), find_slots(device, workers=1)[0])
