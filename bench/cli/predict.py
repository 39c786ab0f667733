import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options
from bench.cli.options import argument
from bench.common.errors import choose
from bench.common.files import expand_user


def predict(
    model: Annotated[Path, argument("A folder from `bench export`.")],
    images: Annotated[list[Path], argument("Image files or folders of them; or tables, arrays or .txt files.")],
    format: Annotated[
        str, Option(metavar="table|csv|json|html", help="html is a sheet of the doubtful ones.")
    ] = "table",
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda, or a GPU's number.")] = "cpu",
    plugins: options.Plugins = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new file for the answers.  [default: print them]")
    ] = None,
) -> None:
    """Give each sample its class, its uncertainties, and a verdict: reliable, ambiguous or unknown."""
    format = choose("format", format, ("table", "csv", "json", "html"), "It is table, csv, json or html.")
    from bench.shipping.classifier import VoidBound, load_model
    from bench.shipping.predict import predict_files

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", VoidBound)
        classifier = load_model(model, plugins=plugins, device=device)
    for each in raised:
        print(f"warning: {each.message}", file=sys.stderr)
    predict_files(classifier, images, format, out and expand_user(out))
