"""`results.csv`: runs as one long table, and back."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.common.errors import BenchError, choose
from bench.common.spreadsheet import Line, read_lines
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo, SetInfo
from bench.data.kinds.images import ImageKind
from bench.legacy.run_folder import PAPER_PAIRS, family_of
from bench.results.measures import AT_CHANCE, COLLAPSED, METRICS, POSTER_METRICS, Measurement, Metrics
from bench.results.runs import AnyRun, CsvRun, Status
from bench.store.manifest import RunSpec
from bench.training.spec import ModelSpec

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
_NEEDED = (
    "pair",
    "method",
    "params",
    "backbone",
    "recipe",
    "ood_set",
    "seed",
    "selection",
    "metric",
    "value",
    "status",
)
_IDENTITY = ("pair", "data", "method", "plugin", "params", "backbone", "recipe", "seed", "code")
_PROVENANCE = ("device", "commit", "torch")


def to_frame(runs: Sequence[AnyRun]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame([line for run in runs for line in _lines(run)])


def read_runs(path: Path, metrics: Metrics = METRICS) -> list[CsvRun]:
    grouped: dict[tuple[str, ...], list[Line]] = {}
    ood_sets: dict[tuple[str, str], dict[str, str]] = {}
    lines = read_lines(path, _NEEDED)
    if lines[0]["format"].isdecimal() and int(lines[0]["format"]) > FORMAT:
        raise BenchError(f"{path} has format {lines[0]['format']}, newer than {FORMAT}. Upgrade bench.")
    first_of_run: dict[str, Line] = {}
    for line in lines:
        # A typo in one cell would otherwise silently split a run in two.
        first = first_of_run.setdefault(line["run"], line) if line["run"] else line
        for name in _IDENTITY:
            if line[name] != first[name]:
                raise line.error(name, f"differs from line {first.number_in_file}, which is of the same run")
        grouped.setdefault(tuple(line[name] for name in _IDENTITY), []).append(line)
        ood_sets.setdefault((line["pair"], line["data"]), {})[line["ood_set"]] = line["ood_group"]
    return [_run(each, ood_sets[key[0], key[1]], metrics) for key, each in grouped.items()]


def _lines(run: AnyRun) -> Iterator[dict[str, Any]]:
    spec = run.spec
    recipe = {key: value for key, value in spec.recipe.items() if key != "backbone"}
    before = {"pair": spec.pair, "method": spec.row, "params": _compact(spec.params)}
    before |= {"backbone": spec.model.backbone, "recipe": _compact(recipe)}
    after = {
        "run": spec.key,
        "label": spec.label,
        "plugin": spec.model.method,
        "train_ood": " ".join(spec.ood),
        "tuning": spec.tuning,
        "code": spec.code,
        "data": spec.data,
        "data_label": run.data.label,
        "data_note": " ".join(run.data.caveats()),
        **{name: run.provenance.get(name, "") for name in _PROVENANCE},
        "format": FORMAT,
    }
    for each in run.measurements:
        place = {"ood_set": each.ood_set, "seed": spec.seed, "selection": each.selection.value, "metric": each.metric}
        yield {
            **before,
            **place,
            "value": each.value,
            "status": run.status.value,
            "note": each.note,
            **after,
            "ood_group": run.data.group_of(each.ood_set),
            "shift": each.shift,
        }


def _compact(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, ensure_ascii=False)


def _run(lines: Sequence[Line], ood_sets: Mapping[str, str], metrics: Metrics) -> CsvRun:
    """`ood_sets` has the group of each set."""
    first = lines[0]
    parsed = [_measurement(line, metrics) for line in lines]
    measurements = {m.place: m for m in parsed}
    for line, each in zip(lines, parsed, strict=True):
        if str(measurements[each.place].value) != str(each.value):
            raise line.error("value", "is given again further down, with another value. Remove one of the two lines")
    params, seed = _settings(first, "params"), first.number("seed")
    if not seed.is_integer():
        raise first.error("seed", "must be a whole number")
    sources = {str(value) for key, value in params.items() if key.split(".")[-1] == "ood"} - {"none"}
    ood = first["train_ood"].split() or sorted(sources)
    spec = RunSpec(
        pair=first["pair"],
        row=first["method"],
        label=first["label"] or first["method"],
        seed=int(seed),
        params=params,
        recipe={"backbone": first["backbone"], **_settings(first, "recipe")},
        data=first["data"] or first["pair"],
        code=first["code"],
        model=ModelSpec(first["plugin"] or first["method"], "", params, first["backbone"], (0, 0, 0), 0, ""),
        evaluations={each.selection: {} for each in parsed},
        generators=(),
        jobs=(),
        ood=ood,
        family=family_of(params, ood),
        tuning=first["tuning"],
    )
    sets = {Role.ood_test(name): SetInfo(name, 0, "", "") for name, group in ood_sets.items() if name and name != group}
    groups = {
        group: [role.ood_set for role in sets if ood_sets[role.ood_set] == group]
        for name, group in ood_sets.items()
        if name and name == group
    }
    data = DataInfo(
        spec.pair,
        first["data_label"] or spec.pair,
        first["data_note"],
        (0, 0, 0),
        0,
        sets,
        [],
        groups=groups,
        of_paper=spec.pair in PAPER_PAIRS,
        kind=ImageKind(),
    )
    status, provenance = Status(_word(first, "status", list(Status))), {name: first[name] for name in _PROVENANCE}
    return CsvRun(
        spec, data, status, "" if status is Status.DONE else first["note"], provenance, list(measurements.values())
    )


def _measurement(line: Line, metrics: Metrics) -> Measurement:
    value = line.number("value") if line["value"].lower() not in ("", "nan", "n/a", "na") else math.nan
    selection, metric = (
        Selection(_word(line, "selection", list(Selection))),
        _word(line, "metric", list(metrics), ". Give a metric of your own with --plugins"),
    )
    if math.isnan(value) and metric in POSTER_METRICS and line["status"].lower() == Status.DONE:
        raise line.error("value", "is not a number, although the run is done. Fill it in, or set the status to missing")
    low, high = metrics[metric].limits
    if value < low - 1e-6 or value > high + 1e-6:
        raise line.error("value", f"is impossible for {metric}. Was the decimal mark lost in a spreadsheet?")
    return Measurement(
        selection, line["ood_set"], metric, value, line["note"], line["note"] in (COLLAPSED, AT_CHANCE), line["shift"]
    )


def _word(line: Line, column: str, known: Sequence[str], hint: str = "") -> str:
    try:
        return choose(column, line[column], known)
    except BenchError:
        raise line.error(column, f"must be one of {', '.join(known)}{hint}") from None


def _settings(line: Line, column: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line[column] or "{}"))
    except (ValueError, TypeError):
        raise line.error(column, 'must be JSON, such as {"epochs": 50}') from None
