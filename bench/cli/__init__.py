"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

import errno
import io
import signal
import sys

import typer

from bench.cli import check, data, listing, new, report, run, status, study, timing
from bench.core.errors import BenchError

app = typer.Typer(
    help="Compare methods for uncertainty in neural classifiers. Start with `bench run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("report")(report.report)
app.command("status")(status.status)
app.command("list")(listing.listing)
app.command("time")(timing.time)
app.command("study")(study.study)
app.command("check")(check.check)
app.add_typer(new.app, name="new")
app.add_typer(data.app, name="data")


def main() -> None:
    # A batch system's SIGTERM gets the same orderly stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="bench")
    except BenchError as error:
        _fail(str(error))
    except OSError as error:
        way_out = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the path and its rights"
        _fail(f"{error.filename or 'a file'}: {error.strerror or error}. {way_out}, then run the same command again.")


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
