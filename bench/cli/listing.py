from bench.cli import options


def listing(plugins: options.Plugins = None) -> None:
    """List the methods with their parameters, and the pairs, backbones, grids and reports."""
    from rich.console import Console

    from bench.cli.catalogue import print_catalogue
    from bench.core.registry import Registry

    print_catalogue(Registry(plugins or ()), Console())
