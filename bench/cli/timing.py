import typer

from bench.cli import options


def time(out: options.Out, devices: options.Devices = None, plugins: options.Plugins = None) -> None:
    """Measure inference again, on a device that is idle."""
    from rich.console import Console

    from bench.core.registry import Registry
    from bench.jobs.timings import time_again
    from bench.reporting.terminal import print_failures

    console, folder = Console(), out.expanduser().absolute()
    failures = time_again(folder, devices or "auto", Registry(plugins or ()), console)
    print_failures(failures, folder, console)
    raise typer.Exit(1 if failures else 0)
