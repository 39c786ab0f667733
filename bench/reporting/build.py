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
from bench.common.stored import from_json
from bench.common.words import listed, some
from bench.core.blocks import Table
from bench.legacy.table import PAGE_MARK
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting.latex import escape
from bench.reporting.page import write_page
from bench.reporting.sections import Report, Section, build_section, reports_in
from bench.reporting.terminal import print_table
from bench.reporting.wording import flag_notes, flagged
from bench.results.comparisons import Comparison
from bench.results.long_table import write_table
from bench.results.measures import Flag, measuring_code, write_memo
from bench.results.results import Results
from bench.results.runs import Run, Status
from bench.store.folder import REPORT_STATE, Store
from bench.typesetting.layout import TableLayout

_WRITTEN = ".written.json"
# Sections up to this `order` make the first screen.
_FIRST_SCREEN = 10
_MARKS = (b'<meta name="generator" content="uncertainty-bench">', PAGE_MARK)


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
    folder: Path | None = None,
) -> str:
    """Prints the tables of the sections `show`, the first even if the page lacks it, and returns the report's key.

    A report that is current is left as it is; `always` rebuilds one that has a user's own section. An empty section
    gets a warning only if the user `named` it. With a `folder`, it is called from the user's own program, which is
    never forked.
    """
    if not results.all_runs:
        raise BenchError(f"no run has been asked for in {results.out}. After `bench tune`, run its tuned.toml first.")
    known = reports_in(registry)
    plugins = [known[name] for name in set(results.view.sections or known)]
    plugins.sort(key=lambda found: (found.plugin.order, found.plugin.name))
    is_command, folder, key = folder is None, folder or results.out / "report", _key(results, plugins)
    # A user's section may read anything, so its key cannot tell whether it is current.
    always = always and not all(found.shipped for found in plugins)
    state, files = read_json(folder / REPORT_STATE), read_json(folder / _WRITTEN) or []
    if always or not state or state["key"] != key or not files or altered(folder, state.get("files", {})):
        (folder / REPORT_STATE).unlink(missing_ok=True)
        state = _rebuild(results, plugins, folder, may_fork=is_command) | {"key": key}
        state["files"] = {name: sha256(folder / name) for name in read_json(folder / _WRITTEN)}
        write_memo(folder, results.memo)
        write_json(folder / REPORT_STATE, state)
    if show[0] in known and show[0] not in state["tables"]:
        for block in known[show[0]].plugin().build(results):
            if isinstance(block, Table):
                print_table(TableLayout.of(block), console)
    for table in (table for name in show for table in state["tables"].get(name, ())):
        print_table(from_json(TableLayout, table), console)
    for failure in state["failures"]:
        say(console, f"warning: {failure}")
    if named and results.view.sections and state["empty"]:
        why = "" if results.runs else " A results.csv has no predictions or times; give the run folder for those."
        if results.runs and any(known[name].plugin.reads_timing for name in state["empty"] if name in known):
            why = " `bench time` measures the inference times of a run folder."
        say(console, f"warning: these results have nothing to show in {listed(state['empty'])}.{why}")
    for advice in state["advice"]:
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
    if not (folder / _WRITTEN).exists() and page.is_file() and any(mark in page.read_bytes() for mark in _MARKS):
        return
    if theirs := sorted(str(folder / name) for name in names if (folder / name).exists()):
        raise BenchError(
            f"bench did not write {some(theirs)}, and leaves that alone. Move it, or choose another --out."
        )


def _key(results: Results, plugins: Sequence[LoadedPlugin[Report]]) -> str:
    """A hash of all that a report is made from: the runs, the options, the plugins and the code that renders."""
    package = Path(__file__).parents[1]
    own = [*package.glob("*.py"), *package.glob("results/*.py")]
    own += [*package.glob("reporting/*.*"), *package.glob("reporting/widgets/*.*")]
    runs: list[object] = [[repr(run.spec), run.status, run.reason] for run in results.all_runs]
    done = (run for run in results.all_runs if run.status == Status.DONE)
    runs += [[run.fit["finished"], run.timing] if isinstance(run, Run) else repr(run) for run in done]
    data = repr({run.spec.data: run.data for run in results.all_runs})
    data += repr([store.previews_checksum(key) for store, key in _stores(results)])
    code = [*(found.code for found in plugins), *(file.read_text(encoding="utf-8") for file in sorted(own))]
    code += [*(found.plugin.label for found in plugins), *(metric.label for metric in results.metrics.values())]
    code.append(measuring_code(*map(type, results.metrics.values())))
    return digest(runs, data, asdict(results.view), list(map(asdict, results.searches)), code)


def _stores(results: Results) -> list[tuple[Store, str]]:
    """Each with the key of some data that it has runs on."""
    return list({(run.store.root, run.spec.data): (run.store, run.spec.data) for run in results.runs}.values())


def _rebuild(
    results: Results, plugins: Sequence[LoadedPlugin[Report]], folder: Path, *, may_fork: bool
) -> dict[str, Any]:
    with replacing(folder) as draft:
        in_threads(Run.measure, (run for run in results.all_runs if isinstance(run, Run)))
        write_table(results.in_order, draft / "results.csv")
        # Before the fork, so that each recommendation is worked out once.
        advice = [text for each in results.comparisons if (text := _advice(each))]
        calls = [partial(_section, found, results, draft) for found in plugins]
        # A user's section may depend on this process, and one with few tables is not worth a fork.
        may_fork &= len(calls) > 3 and all(each.shipped for each in plugins)
        sections = in_processes(calls) if may_fork else [call() for call in calls]
        title = " · ".join(dict.fromkeys(each.data.label for each in results.comparisons))
        write_page(draft, title, f"{results.progress}.", "results.csv", sections, results.comparisons)
    broken = [f"a section of the report could not be built. {each.failure}" for each in sections if each.failure]
    measured = (each for run in results.all_runs for each in run.measurements)
    failed = {each.metric: f"{each.metric}: {each.note}" for each in measured if each.flag is Flag.METRIC_FAILED}
    return {
        "tables": {section.anchor: list(map(asdict, section.tables)) for section in sections},
        "failures": [*broken, *failed.values()],
        "advice": advice,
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
    section = build_section(plugin.name, title, lambda: plugin().by_pair(results), found.file, folder, raw)
    section.question = "" if plugin.order <= _FIRST_SCREEN else plugin.question
    return section
