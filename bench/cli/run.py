from bench.cli import options
from bench.cli.endings import finish, resumable


def run(
    grid: options.AnyGrid = None,
    methods: options.Methods = None,
    pairs: options.Pairs = None,
    seeds: options.Seeds = None,
    first_seed: options.FirstSeed = None,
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
    shard: options.Shard = None,
    tracking: options.Tracking = None,
    sections: options.Sections = None,
    dry_run: options.DryRun = False,
) -> None:
    """Train what is missing, time it, and write the report."""
    given = options.for_grid(locals(), "dry_run")
    with resumable():
        from rich.console import Console

        from bench.jobs.grid import asked_grid

        asked, console = asked_grid(**given), Console()
        from bench.jobs.session import Session

        session = Session(asked, console, download=not dry_run)
        if dry_run:
            session.dry_run()
        else:
            finish(session.run().failures, session.store.root, console)
