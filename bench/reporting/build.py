"""Writes `OUT/report/` from the run folder alone."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from bench.core.files import read_json, write_json
from bench.core.keys import digest
from bench.core.registry import Registry
from bench.reporting.layout import Layout
from bench.reporting.results_csv import write_results_csv
from bench.reporting.sections import Section, build_section
from bench.reporting.terminal import print_table, say
from bench.store.results import Results

_STATE = ".state.json"


def write_report(
    results: Results, registry: Registry, console: Console, *, always: bool = False, show: str = "poster"
) -> str:
    """Prints the tables of the section `show`, and returns the report's key. Unless `always`, a report that is
    current is left as it is."""
    folder, key = results.out / "report", _key(results, registry)
    state = read_json(folder / _STATE) or {"key": "", "files": []}
    if always or state["key"] != key or not all((folder / name).is_file() for name in state["files"]):
        state = _rebuild(results, registry, folder, state["files"]) | {"key": key}
        write_json(folder / _STATE, state)
    for table in state["tables"].get(show, []):
        print_table(Layout.from_json(table), console)
    for failure in state["failures"]:
        say(console, f"warning: a section of the report could not be built. {failure}")
    say(console, f"\nReport: {folder / 'index.html'}")
    return key


def _key(results: Results, registry: Registry) -> str:
    """Stands for all that a report is made from: the runs, the plugins and the code that renders them."""
    package = Path(__file__).parents[1]
    own = [*package.glob("*.py"), *(package / "reporting").glob("*.*"), *(package / "store").glob("*.py")]
    runs = [
        [run.spec.key, run.spec.label, run.spec.evaluations, run.status, run.reason, run.data.label, run.data.caveats()]
        + ([run.fit["finished"], run.timing] if run.status == "done" else [])
        for run in results.runs
    ]
    plugins = {name: found.code for name, found in registry.reports.items()}
    return digest(runs, plugins, [file.read_text(encoding="utf-8") for file in sorted(own)])


def _rebuild(results: Results, registry: Registry, folder: Path, old_files: list[str]) -> dict[str, Any]:
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=results.out, prefix=".report-") as temporary:
        draft = Path(temporary)
        write_results_csv(results.frame, draft / "results.csv")
        plugins = sorted(registry.reports.values(), key=lambda found: (found.plugin.order, found.plugin.name))
        sections = [build_section(found, results, draft) for found in plugins]
        (draft / "index.html").write_text(_page(results, sections), encoding="utf-8")
        files = sorted(file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file())
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)
    # Only what an earlier report wrote is removed; a user's own files in the folder stay.
    outdated = set(old_files) - set(files)
    for file in list(folder.glob("*/*")):
        if file.relative_to(folder).as_posix() in outdated:
            file.unlink()
    return {
        "files": files,
        "tables": {section.anchor: list(map(asdict, section.tables)) for section in sections},
        "failures": [section.failure for section in sections if section.failure],
    }


def _page(results: Results, sections: list[Section]) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return templates.get_template("page.html.jinja").render(
        pairs=list(dict.fromkeys(comparison.data.label for comparison in results.comparisons)),
        done=sum(run.status == "done" for run in results.runs),
        total=len(results.runs),
        sections=[section for section in sections if section.blocks],
    )
