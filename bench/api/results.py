"""Results as a user's program gets them, which can also be reported and exported."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.common.errors import BenchError, choose, disk_errors, type_of
from bench.common.files import expanded
from bench.common.words import canonical, listed
from bench.core.parameters import Parameter
from bench.core.plugin import Parameterised
from bench.core.predictions import Predictions
from bench.core.roles import Role, Selection
from bench.plugins.registry import Registry
from bench.results.measures import metrics_in
from bench.results.results import Results
from bench.results.view import View
from bench.shipping.verdicts import KEEP

if TYPE_CHECKING:
    from bench.shipping.classifier import Classifier
    from bench.workflows.export import Choice


class FolderResults(Results):
    def __init__(self, out: Path, registry: Registry, view: View | None = None) -> None:
        super().__init__(out, view=view, metrics=metrics_in(registry))
        self._registry = registry

    def add(self, *methods: Any, set: Any = None) -> "FolderResults":
        raise BenchError(
            f"these results lie in {self.out}, and have no model in memory. Call bench.run again with that method; "
            "it computes only what is missing."
        )

    def predictions(self, method: Any, set: str = Role.TEST) -> Predictions:
        """A row's answers to each sample of a set, for its first seed and under the leading selection."""
        name, number = self._row_of(method, is_numbered=False)
        rows = [(each, row) for each in self.comparisons for row in each.rows if row.stored]
        name = choose("finished row", name, {row.name for _, row in rows}, "See `table()`.")
        rows = [(each, row) for each, row in rows if row.name == name]
        if number is None and len(rows) > 1:
            raise BenchError(
                f"{name} has run on several pairs. Take one of `results.runs`, and call its `predictions`."
            )
        comparison, row = rows[(number or 1) - 1]
        run = row.having(comparison.selection).stored[0]
        known = {role.ood_set or role.shift: role for role in run.spec.evaluations[comparison.selection]}
        known |= {role: role for role in run.spec.evaluations[comparison.selection]}
        hint = f"These results have {listed(run.spec.evaluations[comparison.selection])}."
        return run.predictions(comparison.selection, known[choose("set", str(set), known.keys() - {""}, hint)])

    def report(self, folder: str | Path | None = None) -> Path:
        """Writes the page with its tables and figures, and returns its path. A notebook shows that as the page."""
        from rich.console import Console

        from bench.reporting.build import write_report
        from bench.reporting.notebook import PagePath

        target = expanded(self.out / "report" if folder is None else folder)
        with disk_errors():
            write_report(self, self._registry, Console(quiet=True), always=True, folder=target)
        return PagePath(target / "index.html")

    def export(
        self,
        folder: str | Path | None = None,
        *,
        method: Any = None,
        max_error: float | None = None,
        ood_share: float | None = None,
        keep: float = KEEP,
        onnx: bool = False,
        force: bool = False,
        selection: str = Selection.ID_ONLY,
        pair: str | None = None,
        variant: int | None = None,
    ) -> "Classifier":
        """Writes one row as a model that stands alone, and returns it loaded. By default it is the recommended one."""
        from bench.workflows.export import Choice

        given = {"keep": keep, "max_error": max_error, "ood_share": ood_share}
        shares = {name: Parameter(float).read(each, name) for name, each in given.items() if each is not None}
        name, number = self._row_of(method, is_numbered=variant is not None) if method is not None else (None, None)
        choice = Choice(name, pair, number if variant is None else variant, selection, force, **shares)
        return self._exported(choice, None if folder is None else expanded(folder), onnx=onnx)

    def _exported(self, choice: "Choice", folder: Path | None, *, onnx: bool) -> "Classifier":
        from bench.shipping.classifier import Classifier
        from bench.workflows.export import export

        return Classifier(export(self.out, choice, folder, self._registry, onnx=onnx).folder, self._registry, "cpu")

    def _row_of(self, method: Any, *, is_numbered: bool) -> tuple[str, int | None]:
        """The name of a row, and its number among those of that name if there are several."""
        plugin = method if isinstance(method, type) else type(method)
        if not issubclass(plugin, str | Parameterised):
            raise BenchError(f"method takes a row's name, a method's class or an instance, not {type_of(method)}.")
        name = method.partition(" [")[0] if isinstance(method, str) else getattr(method, "name", "")
        rows = [row for each in self.comparisons for row in each.rows if canonical(row.name) == canonical(name)]
        rows = [row for row in rows if row.stored]
        if isinstance(method, Parameterised):
            values = dataclasses.asdict(method).items()
            fitting = [row for row in rows if all(_same(row.spec.params.get(key), each) for key, each in values)]
        else:
            fitting = [row for row in rows if method in (row.key, name) or not isinstance(method, str)]
        if rows and not is_numbered and (not fitting or (len(fitting) > 1 and len(self.comparisons) == 1)):
            names = listed((repr(row.key) for row in rows), "or")
            raise BenchError(f"that names no single row of these results. Give method={names}.")
        return name, rows.index(fitting[0]) + 1 if len(fitting) == 1 < len(rows) else None


def _same(stored: object, value: object) -> bool:
    """JSON turns a tuple into a list."""
    return list(stored) == list(value) if isinstance(stored, Sequence) and isinstance(value, tuple) else stored == value
