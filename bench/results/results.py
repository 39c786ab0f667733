"""What run folders hold, as one long table and as runs with their predictions."""

import html
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bench.common.errors import choose
from bench.common.parallel import in_threads
from bench.common.words import grouped, listed, names_in
from bench.results.comparisons import Comparison, compare
from bench.results.long_table import read_runs, to_frame
from bench.results.measures import METRICS, Memo, Metrics, read_memo
from bench.results.runs import AnyRun, Run, Status
from bench.results.summary import summary
from bench.results.view import View, chosen_selection
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.store.searches import read_searches

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """A snapshot of the folder `out`, or of `sources` (run folders and `results.csv` files) merged."""

    def __init__(
        self, out: Path, sources: Sequence[Path] = (), view: View | None = None, metrics: Metrics | None = None
    ) -> None:
        self.out, self.metrics = out, metrics or METRICS
        self.memo = {key: each for folder in dict.fromkeys([*sources, out]) for key, each in read_memo(folder).items()}
        folders = (source for source in sources or [out] if source.is_dir())
        self.searches = [search for folder in folders for search in read_searches(Store(folder))]
        self._hold([run for source in sources or [out] for run in _runs_in(source, self.memo, self.metrics)], view)

    def _hold(self, runs: Sequence[AnyRun], view: View | None) -> None:
        self._given, self.all_runs = runs, _merged(runs)
        self.runs = [run for run in self.all_runs if isinstance(run, Run) and not run.spec.sweep_of]
        self._whole = list(compare(self.all_runs, self.metrics))
        self.view = (view or View()).checked(self._whole, list(self.metrics))

    def __repr__(self) -> str:
        return f"<Results of {self.out}: {self.progress}>"

    def _repr_html_(self) -> str:
        table, notes = self._shown()
        paragraphs = "".join(f"<p>{html.escape(each)}</p>" for each in notes)
        return table.to_html(float_format="{:.3f}".format, na_rep="") + paragraphs

    def _shown(self) -> tuple["pd.DataFrame", list[str]]:
        """The table, and its notes as sentences below it."""
        table, notes = self.table(), []
        for comparison in self.comparisons:
            if len(comparison.rows) > 1 and (found := comparison.recommendation):
                notes.append(f"Recommended: {found.row.key}. {found.reason()}")
        said = grouped(zip(table.get("note", ()), table.index.get_level_values("method"), strict=True))
        notes += [f"{listed(dict.fromkeys(names))}: {note}" for note, names in said.items() if note]
        notes += [caveat for each in self.comparisons for caveat in each.data.caveats()]
        return table.drop(columns="note", errors="ignore"), notes

    def table(self, metrics: Sequence[str] | str = (), selection: str = "") -> "pd.DataFrame":
        """A line for each row, from the best in the first of the `metrics`, which also gets its 95% interval."""
        names = [
            choose("metric", str(each), self.metrics)
            for each in names_in([metrics] if isinstance(metrics, str) else metrics)
        ]
        known = list(dict.fromkeys(name for each in self.comparisons for name in each.selections))
        return summary(
            self.comparisons, names, chosen_selection(selection, known, "These results have") if selection else None
        )

    @property
    def left_out(self) -> dict[str, str]:
        """The rows that could not run, each with the reason."""
        return {name: reason for each in self.comparisons for name, reason in each.data.left_out.items()}

    @property
    def progress(self) -> str:
        statuses = [run.status for run in self.all_runs if not run.spec.sweep_of]
        return f"{statuses.count(Status.DONE)} of {len(statuses)} runs are done"

    @property
    def conflicts(self) -> list[str]:
        """The runs that two sources both have, with different values."""
        kept = {run.spec.key: run for run in self.all_runs if run.status == Status.DONE}
        both = [(run, kept.get(run.spec.key, run)) for run in self._given if run.status == Status.DONE]
        specs = [run.spec for run, other in both if other is not run and _disagree(run, other)]
        return list(dict.fromkeys(f"{spec.row} on {spec.pair}, seed {spec.seed}" for spec in specs))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The rows that the report shows, for each pair."""
        return self.view.shown(self._whole)

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """A line for each run, selection and metric: the content of `results.csv`."""
        return to_frame(self.in_order)

    @property
    def in_order(self) -> list[AnyRun]:
        return [run for comparison in self._whole for row in comparison.rows for run in row.runs]


def _runs_in(source: Path, memo: Memo, metrics: Metrics) -> Sequence[AnyRun]:
    if source.suffix.lower() in (".csv", ".tsv", ".txt") and not source.is_dir():
        return read_runs(source, metrics)
    store = Store(source)
    manifest, running = Manifest.read(store), frozenset(store.running())
    runs = [Run(spec, manifest.data[spec.data], store, running, memo, metrics) for spec in manifest.runs]
    # Reading every file for its checksum is most of the time of opening a large folder.
    in_threads(store.damage, {each for run in runs if not run.spec.outdated for each in run.evaluations})
    return runs


def _disagree(first: AnyRun, second: AnyRun) -> bool:
    values = {m.place: m.value for m in first.measurements}
    # A spreadsheet rounds what it saves.
    return any(abs(values.get(m.place, m.value) - m.value) > 1e-6 for m in second.measurements)


def _merged(runs: Sequence[AnyRun]) -> list[AnyRun]:
    """Each seed of a variant once. The code given last counts; then a finished run; then one with predictions."""
    codes = {run.spec.variant: run.spec.code for run in runs if not run.spec.outdated}

    def precedence(run: AnyRun) -> tuple[bool, ...]:
        return run.spec.code == codes.get(run.spec.variant), run.status == Status.DONE, isinstance(run, Run)

    kept: dict[tuple[str, int], AnyRun] = {}
    for run in runs:
        place = run.spec.variant, run.spec.seed
        kept[place] = max(run, kept.get(place, run), key=precedence)
    return [run if precedence(run)[0] or run.spec.outdated else run.outdated() for run in kept.values()]
