from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
from bench.cli.endings import finish, resumable


def study(
    name: Annotated[str, Argument(help="synthetic, disentangle or lambda.", show_default=False)],
    methods: options.Methods = None,
    pairs: Annotated[str | None, Option(metavar="NAME", help="The pair to study.  [default: digits]")] = None,
    seeds: options.Seeds = None,
    epochs: options.Epochs = None,
    settings: options.Settings = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/studies]")] = None,
    data: options.Data = None,
    plugins: options.Plugins = None,
    devices: options.Devices = None,
    workers: options.Workers = None,
) -> None:
    """Test how well aleatoric and epistemic uncertainty are separated, and write a page and a CSV."""
    with resumable():
        from rich.console import Console

        from bench.studies.page import run_study

        asked = {"methods": methods, "pairs": pairs, "seeds": seeds, "epochs": epochs, "set": settings}
        where = {"out": out, "data": data, "plugins": plugins, "devices": devices, "workers": workers}
        lab = run_study(name, Console(), **asked, **where)
        finish(lab.failures, lab.store.root, lab.console)
