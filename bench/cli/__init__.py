"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

import gc
import io
import signal
import sys

import typer

from bench.cli import export, jobs, plugins, predict, stored
from bench.cli.options import OWN_PROCESS
from bench.common.errors import BenchError, disk_errors

app = typer.Typer(
    help="Compare methods for uncertainty in neural classifiers. Start with `bench run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(jobs.run)
app.command("report")(stored.report)
app.command("status")(stored.status)
app.command("list")(plugins.listing)
app.command("tune")(jobs.tune)
app.command("export")(export.export)
app.command("predict")(predict.predict)
app.command("sync")(stored.sync)
app.command("time")(jobs.time)
app.command("study")(jobs.study)
app.command("check")(plugins.check)
app.command("clean")(stored.clean)
app.add_typer(plugins.new, name="new")
app.add_typer(plugins.data, name="data")


def main() -> None:
    # A batch system's SIGTERM gets the same orderly stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The imports make many lasting objects, which the default would search for cycles again and again.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with disk_errors():
            app(prog_name="bench", obj=OWN_PROCESS)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        # Python would take most of a second to search what is left for cycles.
        gc.freeze()
