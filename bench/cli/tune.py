from typing import Annotated

from typer import Exit, Option

from bench.cli import options
from bench.cli.endings import resumable

Objective = Annotated[
    str | None,
    Option(
        metavar="auroc|id-only",
        help="Validation AUROC above an accuracy floor, or validation NLL.  [default: auroc, if it can be]",
    ),
]
Floor = Annotated[float | None, Option(metavar="SHARE", help="The floor of auroc.  [default: 95% of Ordinary's]")]


def tune(
    grid: options.AnyGrid = None,
    methods: options.Methods = None,
    pairs: options.Pairs = None,
    trials: Annotated[int, Option(metavar="N", help="Trials for each row on each pair.")] = 20,
    objective: Objective = None,
    min_accuracy: Floor = None,
    seeds: Annotated[int | None, Option(metavar="N", help="The tuned grid's seeds. A trial has one.")] = None,
    epochs: options.Epochs = None,
    backbone: options.Backbone = None,
    image_size: options.ImageSize = None,
    set: options.Settings = None,
    images: options.Images = None,
    ood: options.Ood = None,
    hold_out: options.HoldOut = None,
    val_ood: options.ValOod = None,
    train_ood: options.TrainOod = None,
    out: options.RunFolder = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
    devices: options.Devices = None,
    workers: options.Workers = None,
    job_timeout: options.JobTimeout = None,
    ray: options.Ray = None,
    tracking: options.Tracking = None,
    dry_run: options.DryRun = False,
) -> None:
    """Search each row's parameters with the same budget, and write a grid of the best."""
    given = options.for_grid(locals(), "trials", "objective", "min_accuracy", "dry_run")
    with resumable():
        from rich.console import Console

        from bench.jobs.grid import asked_grid

        asked, console = asked_grid(**given), Console()
        from bench.tuning.summary import print_summary
        from bench.tuning.tuner import Tuner

        tuner = Tuner(asked, console, trials, objective, min_accuracy, download=not dry_run)
        if dry_run:
            tuner.dry_run()
            return
        searches = tuner.run()
        print_summary(tuner, searches)
        raise Exit(0 if all(search.best for search in searches) else 1)
