"""Writes `OUT/report/` from what is stored."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from rich.console import Console

from bench.common.checksums import altered, sha256
from bench.common.console import say
from bench.common.errors import BenchError, choose
from bench.common.files import read_json, write_json
from bench.common.hashing import digest
from bench.common.parallel import in_processes, in_threads
from bench.common.spreadsheet import write_frame
from bench.common.words import listed, some
from bench.core.blocks import Table
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting.latex import escape
from bench.reporting.nouns import reworded, wording_for
from bench.reporting.plugin import Report, reports_in
from bench.reporting.sections import Section, build_section, write_page
from bench.reporting.terminal import print_table
from bench.reporting.wording import flag_notes, flagged
from bench.results.comparisons import Comparison
from bench.results.measures import METRIC_FAILED
from bench.results.memo import metrics_code, write_memo
from bench.results.results import Results
from bench.results.runs import Run, Status
from bench.store.folder import REPORT_STATE
from bench.typesetting.layout import TableLayout

_WRITTEN = ".written.json"
# Sections up to this `order` make the first screen, and the rest are folded.
_OPEN = 10


def chosen_sections(names: Sequence[str], registry: Registry) -> list[str]:
    return [choose("report section", name, reports_in(registry), registry.hint()) for name in names]


def write_report(
    results: Results,
    registry: Registry,
    console: Console,
    *,
    always: bool = False,
    show: Sequence[str] = ("poster", "shift"),
    named: bool = True,
) -> str:
    """Prints the tables of the sections `show`, the first even if the page lacks it, and returns the report's key.

    A report that is current is left as it is; `always` rebuilds one that has a user's own section. An empty section
    gets a warning only if the user `named` it.
    """
    if not results.all_runs:
        raise BenchError(f"no run has been asked for in {results.out}. After `bench tune`, run its tuned.toml first.")
    wanted = results.view.sections or list(reports_in(registry))
    plugins = sorted(
        (reports_in(registry)[name] for name in set(wanted)), key=lambda f: (f.plugin.order, f.plugin.name)
    )
    folder, key = results.out / "report", _key(results, plugins)
    # A user's section may read anything, so its key cannot tell whether it is current.
    always = always and not all(found.shipped for found in plugins)
    state, files = read_json(folder / REPORT_STATE), read_json(folder / _WRITTEN) or []
    if always or not state or state["key"] != key or not files or altered(folder, state.get("files", {})):
        (folder / REPORT_STATE).unlink(missing_ok=True)
        state = _rebuild(results, plugins, folder) | {"key": key}
        state["files"] = {name: sha256(folder / name) for name in read_json(folder / _WRITTEN)}
        write_memo(results.out, results.memo)
        write_json(folder / REPORT_STATE, state)
    built = [TableLayout.from_json(table) for name in show for table in state["tables"].get(name, ())]
    for table in [*([] if show[0] in state["tables"] else _tables(results, registry, show[0])), *built]:
        print_table(table, console)
    for failure in state["failures"]:
        say(console, f"warning: a section of the report could not be built. {failure}")
    for failure in state["metric failures"]:
        say(console, f"warning: {failure}")
    if named and results.view.sections and state["empty"]:
        why = "" if results.runs else " A results.csv has no predictions or times; give the run folder for those."
        say(console, f"warning: these results have nothing to show in {listed(state['empty'])}.{why}")
    for advice in state.get("advice", ()):
        say(console, f"\n{advice}")
    say(console, f"\nReport: {folder / 'index.html'}")
    return key


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A draft whose files then replace those that were written to `folder` last time. A user's own files stay."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder.with_name(f".{folder.name}.partial")
    # `report` may be called during a run that is about to write its own.
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            files = sorted(file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file())
            earlier = read_json(folder / _WRITTEN) or []
            _refuse_to_overwrite(folder, set(files) - set(earlier))
            # Listed before they are moved, so that an interruption leaves none that seems to be the user's.
            write_json(folder / _WRITTEN, sorted({*earlier, *files}))
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                (draft / name).replace(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        outdated = set(read_json(folder / _WRITTEN) or ()) - set(files)
        for file in list(folder.glob("*/*")):
            if file.relative_to(folder).as_posix() in outdated:
                file.unlink()
        write_json(folder / _WRITTEN, files)


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    page = folder / "index.html"
    # A report that was copied without its hidden files is known by its page.
    if not (folder / _WRITTEN).exists() and page.is_file() and b"Every value is in <a href=" in page.read_bytes():
        return
    if theirs := sorted(str(folder / name) for name in names if (folder / name).exists()):
        raise BenchError(
            f"bench did not write {some(theirs)}, and leaves that alone. Move it, or choose another --out."
        )


def _tables(results: Results, registry: Registry, name: str) -> list[TableLayout]:
    """Those of a section that the page lacks."""
    blocks = reports_in(registry)[name].plugin().build(results) if name in reports_in(registry) else ()
    return [
        TableLayout.of(block)
        for block in (reworded(each, wording_for(results)) for each in blocks)
        if isinstance(block, Table)
    ]


def _key(results: Results, plugins: Sequence[LoadedPlugin[Report]]) -> str:
    """A hash of all that a report is made from: the runs, the options, the plugins and the code that renders."""
    package = Path(__file__).parents[1]
    own = [*package.glob("*.py"), *(package / "reporting").glob("*.*"), *(package / "results").glob("*.py")]
    runs = [
        [run.spec.key, run.spec.label, run.spec.tuning, run.status, run.reason, run.data.label, run.data.caveats()]
        # A hash of `evaluations` ignores their order, which says which selection leads.
        + list(run.spec.evaluations)
        + (
            [
                run.fit["finished"],
                run.timing,
                run.spec.evaluations,
                run.spec.generators,
                run.spec.second_fit,
                run.spec.replaced,
                run.data.near_copies,
            ]
            if isinstance(run, Run) and run.status == Status.DONE
            else []
        )
        + ([] if isinstance(run, Run) else [repr(run)])
        for run in results.all_runs
    ]
    code = [*(found.code for found in plugins), *(file.read_text(encoding="utf-8") for file in sorted(own))]
    code += [each.label for each in (*(found.plugin for found in plugins), *results.metrics.values())]
    return digest(runs, asdict(results.view), list(map(asdict, results.searches)), code, metrics_code(results.metrics))


def _rebuild(results: Results, plugins: Sequence[LoadedPlugin[Report]], folder: Path) -> dict[str, Any]:
    with replacing(folder) as draft:
        in_threads(Run.measure, (run for run in results.all_runs if isinstance(run, Run)))
        write_frame(results.frame, draft / "results.csv")
        calls = [partial(_section, found, results, draft) for found in plugins]
        # A user's section may depend on this process, and one with few tables is not worth a fork.
        sections = (
            in_processes(calls)
            if len(calls) > 3 and all(each.shipped for each in plugins)
            else [call() for call in calls]
        )
        filled = [(section, found) for section, found in zip(sections, plugins, strict=True) if section.blocks]
        for index, (section, found) in enumerate(filled):
            section.is_open = index == 0 or found.plugin.order <= _OPEN
        pairs = " · ".join(dict.fromkeys(comparison.data.label for comparison in results.comparisons))
        write_page(
            draft,
            "Uncertainty benchmark",
            f"{pairs}. {results.progress}.",
            "results.csv",
            sections,
            wording_for(results),
        )
    measured = (each for run in results.all_runs for each in run.measurements)
    failed = {each.metric: f"{each.metric}: {each.note}" for each in measured if each.note.startswith(METRIC_FAILED)}
    return {
        "tables": {section.anchor: list(map(asdict, section.tables)) for section in sections},
        "failures": [section.failure for section in sections if section.failure],
        "metric failures": list(failed.values()),
        "advice": [text for each in results.comparisons if (text := _advice(each))],
        "empty": [section.anchor for section in sections if not section.blocks],
    }


def _advice(comparison: Comparison) -> str:
    if not comparison.data.is_own or len(comparison.rows) < 2 or not (found := comparison.recommendation):
        return ""
    label, why = flagged(found.row, found.selection), f"by its {found.metric.upper()} on {found.basis}"
    flags = flag_notes([found.row], found.selection)
    return " ".join([f"Recommended for {comparison.data.label}: {label}, {why}.", *flags])


def _section(found: LoadedPlugin[Report], results: Results, folder: Path) -> Section:
    plugin = found.plugin
    given, rows = results.view.latex_labels, (row for each in results.comparisons for row in each.rows)
    raw = {row.label: given[row.name] + escape(row.suffix) for row in rows if row.name in given}
    title = plugin.label or plugin.name
    return build_section(
        plugin.name, title, lambda: plugin().build(results), found.file, folder, raw, wording_for(results)
    )
