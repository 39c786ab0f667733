from bench.cli import options
from bench.cli.endings import finish, resumable


def time(out: options.Out, devices: options.Devices = None, plugins: options.Plugins = None) -> None:
    """Measure inference again, on a device that is idle."""
    from rich.console import Console

    from bench.core.files import expanded
    from bench.core.registry import Registry
    from bench.jobs.timings import time_again

    console, folder = Console(), expanded(out)
    with resumable():
        finish(time_again(folder, devices or "auto", Registry(plugins or ()), console), folder, console)
