from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options
from bench.cli.options import terminal
from bench.common.files import as_typed, expanded


def export(
    source: options.Out,
    method: Annotated[
        str | None, Option(metavar="ROW", help="The row to export.  [default: the recommended one]")
    ] = None,
    pair: Annotated[str | None, Option(metavar="NAME", help="Needed if the folder has several pairs.")] = None,
    variant: Annotated[int | None, Option(metavar="N", help="Needed if the row ran with several settings.")] = None,
    selection: Annotated[
        str, Option(metavar="NAME", help="What chooses the epoch and the seed: id-only, accuracy, last or paper.")
    ] = "id-only",
    keep: Annotated[
        float, Option(metavar="SHARE", help="The share of ID validation samples that each threshold keeps.")
    ] = 0.95,
    max_error: Annotated[
        float | None, Option(metavar="RATE", help="Bound the share of reliable answers that are wrong.")
    ] = None,
    ood_share: Annotated[
        float | None, Option(metavar="SHARE", help="Make that bound hold when this share of the samples is OOD.")
    ] = None,
    onnx: Annotated[bool, Option("--onnx", help="Add an ONNX graph, checked with onnxruntime.")] = False,
    force: Annotated[bool, Option("--force", help="Export a model even if it has learnt nothing.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The model's folder.  [default: OUT/exports/ROW, or OUT/model]")
    ] = None,
    plugins: options.Plugins = None,
) -> None:
    """Write one model as a folder, with its thresholds and a model card."""
    from bench.common.console import say
    from bench.plugins.registry import Registry
    from bench.reporting.terminal import print_table
    from bench.shipping.card import rates_table, reasons
    from bench.typesetting.layout import TableLayout
    from bench.workflows import export as exporting

    choice = exporting.Choice(
        method, pair, variant, selection, force, keep=keep, max_error=max_error, ood_share=ood_share
    )
    console = terminal()
    made = exporting.export(source, choice, out and expanded(out), Registry(plugins or ()), onnx=onnx)
    print_table(TableLayout.of(rates_table(made.candidate, made.info.thresholds)), console)
    for sentence in reasons(made.candidate, made.info):
        say(console, f"\n{sentence}")
    if made.earlier:
        moved = as_typed(made.earlier)
        say(console, f"\nThe export that was there, with any bound, graph and edits, is now in {moved}.")
    inputs = made.info.kind.placeholder
    inputs += "".join(f" --plugins {as_typed(each)}" for each in plugins or ())
    say(console, f"\nExported seed {made.run.spec.seed}. Use it with: bench predict {as_typed(made.folder)} {inputs}")
