"""What a run folder holds, as one long table and as runs with their predictions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.data.info import DataInfo
from bench.store.folder import FORMAT, Store
from bench.store.manifest import Manifest
from bench.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Row:
    """The seeds of one row that may be pooled. Where a name has several settings, `label` says which this is."""

    name: str
    label: str
    runs: Sequence[Run]

    @property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.status == "done"]

    def values(self, metric: str, selection: str, ood_set: str = "") -> list[float]:
        """One for each finished seed."""
        wanted = (metric, selection, ood_set)
        found = (each for run in self.done for each in run.measurements)
        return [each.value for each in found if (each.metric, each.selection, each.ood_set) == wanted]


@dataclass(frozen=True)
class Comparison:
    """The rows that ran on the same data. `name` is the pair's, with a suffix if it ran on several versions of it."""

    name: str
    data: DataInfo
    rows: Sequence[Row]

    @property
    def selections(self) -> list[str]:
        return list(self.rows[0].runs[0].spec.evaluations)


class Results:
    """A snapshot of a run folder."""

    def __init__(self, out: Path) -> None:
        self.out = out
        store = Store(out)
        manifest, running = Manifest.read(store), frozenset(store.running())
        self.runs = [Run(spec, manifest.data[spec.data], store, running) for spec in manifest.runs]

    def __repr__(self) -> str:
        done = sum(run.status == "done" for run in self.runs)
        return f"<Results of {self.out}: {done} of {len(self.runs)} runs done>"

    @cached_property
    def comparisons(self) -> list[Comparison]:
        grouped: dict[str, dict[str, list[Run]]] = {}
        for run in self.runs:
            grouped.setdefault(run.spec.data, {}).setdefault(run.spec.variant, []).append(run)
        infos = {run.spec.data: run.data for run in self.runs}
        pairs = [info.pair for info in infos.values()]
        comparisons = []
        for key, variants in grouped.items():
            name = infos[key].pair + (f"-{key[:6]}" if pairs.count(infos[key].pair) > 1 else "")
            comparisons.append(Comparison(name, infos[key], list(_rows(list(variants.values())))))
        return comparisons

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """A line for each run, selection and metric: the content of `results.csv`."""
        import pandas as pd

        runs = (run for comparison in self.comparisons for row in comparison.rows for run in row.runs)
        return pd.DataFrame([line for run in runs for line in _lines(run)])


def _rows(variants: Sequence[list[Run]]) -> Iterator[Row]:
    for name in dict.fromkeys(runs[0].spec.row for runs in variants):
        namesakes = [runs for runs in variants if runs[0].spec.row == name]
        settings = [_settings(runs[0]) for runs in namesakes]
        for runs, own in zip(namesakes, settings, strict=True):
            differing = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in settings)]
            label = runs[0].spec.label + (f" [{', '.join(differing)}]" if differing else "")
            yield Row(name, label, sorted(runs, key=lambda run: run.spec.seed))


def _settings(run: Run) -> dict[str, Any]:
    return {"method": run.spec.model.method, **run.spec.params, **run.spec.recipe}


def _lines(run: Run) -> Iterator[dict[str, Any]]:
    spec = run.spec
    provenance = run.fit["provenance"] if run.status == "done" else {}
    params, recipe = _compact(spec.params), _compact({k: v for k, v in spec.recipe.items() if k != "backbone"})
    for each in run.measurements:
        yield {
            "pair": spec.pair,
            "method": spec.row,
            "params": params,
            "backbone": spec.model.backbone,
            "recipe": recipe,
            "ood_set": each.ood_set,
            "seed": spec.seed,
            "selection": each.selection,
            "metric": each.metric,
            "value": each.value,
            "status": run.status,
            "note": each.note,
            "run": spec.key,
            "label": spec.label,
            "plugin": spec.model.method,
            "code": spec.code,
            "data": spec.data,
            "data_note": " ".join(run.data.caveats()),
            "device": provenance.get("device", ""),
            "commit": provenance.get("commit", ""),
            "format": FORMAT,
        }


def _compact(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, ensure_ascii=False)
