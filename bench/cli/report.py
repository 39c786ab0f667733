from bench.cli import options


def report(out: options.Out, plugins: options.Plugins = None) -> None:
    """Rebuild OUT/report from what is stored. It needs no data set."""
    from rich.console import Console

    from bench.api import load
    from bench.core.registry import Registry
    from bench.reporting.build import write_report
    from bench.reporting.terminal import warn_of_broken

    registry, console = Registry(plugins or ()), Console()
    write_report(load(out), registry, console, always=True)
    warn_of_broken(registry, console)
