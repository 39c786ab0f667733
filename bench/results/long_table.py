"""`results.csv`: runs as one long table, and back."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from bench.common.errors import BenchError, choose
from bench.common.spreadsheet import Line, read_lines, write_lines
from bench.common.words import grouped
from bench.core.families import RowFamily
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo, SetInfo
from bench.data.kinds import InputKind, kind_named
from bench.legacy.table import upgraded_line
from bench.results.measures import METRICS, POSTER_METRICS, Flag, Measurement, Metrics
from bench.results.runs import AnyRun, CsvRun, Status
from bench.store.manifest import RunSpec
from bench.training.spec import ModelSpec

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
FORMAT = 3
_SETTING = ("pair", "method", "params", "backbone", "recipe")
_NEEDED = (*_SETTING, "ood_set", "seed", "selection", "metric", "value", "status")
_IDENTITY = (*_SETTING, "data", "plugin", "seed", "code")
_FLAGS = {flag.name.lower().replace("_", "-") if flag else "": flag for flag in Flag}
_FAMILIES = {family.name.lower().replace("_", "-"): family for family in RowFamily}
_SELECTIONS, _STATUSES = {each.value: each for each in Selection}, {each.value: each for each in Status}
_NAMES = {member: name for name, member in (_FLAGS | _FAMILIES).items()}
_PROVENANCE = ("device", "commit", "torch")


def to_frame(runs: Sequence[AnyRun]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame([line for run in runs for line in _lines(run)])


def write_table(runs: Sequence[AnyRun], path: Path) -> None:
    lines = (line for run in runs for line in _lines(run))
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_lines((line | {"value": None} if math.isnan(line["value"]) else line for line in lines), stream)


def read_runs(path: Path, metrics: Metrics = METRICS) -> list[CsvRun]:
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
    runs = grouped((tuple(line[name] for name in _IDENTITY), line) for line in lines)
    on_data = grouped(((line["pair"], line["data"]), line) for line in lines)
    ood_sets = {key: {line["ood_set"]: line["ood_group"] for line in each} for key, each in on_data.items()}
    return [_run(each, ood_sets[each[0]["pair"], each[0]["data"]], metrics) for each in runs.values()]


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
    last = {"family": _NAMES[spec.family], "of_paper": int(run.data.of_paper), "input": run.data.kind.name}
    for each in run.measurements:
        place = {"ood_set": each.ood_set, "seed": spec.seed, "selection": each.selection.value, "metric": each.metric}
        outcome = {"value": each.value, "status": run.status.value, "note": each.note}
        details = {"ood_group": run.data.group_of(each.ood_set), "shift": each.shift, "flag": _NAMES[each.flag]}
        yield before | place | outcome | after | details | last


def _compact(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, ensure_ascii=False)


def _run(lines: Sequence[Line], ood_sets: Mapping[str, str], metrics: Metrics) -> CsvRun:
    """`ood_sets` has the group of each set."""
    params = _settings(lines[0], "params")
    lines = [upgraded_line(line, params) for line in lines]
    first = lines[0]
    parsed = [_measurement(line, metrics) for line in lines]
    measurements = {m.place: m for m in parsed}
    for line, each in zip(lines, parsed, strict=True):
        if str(measurements[each.place].value) != str(each.value):
            raise line.error("value", "is given again further down, with another value. Remove one of the two lines")
    if not (seed := first.number("seed")).is_integer():
        raise first.error("seed", "must be a whole number")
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
        ood=first["train_ood"].split(),
        family=_chosen(first, "family", _FAMILIES),
        tuning=first["tuning"],
    )
    status, provenance = _chosen(first, "status", _STATUSES), {name: first[name] for name in _PROVENANCE}
    reason = "" if status is Status.DONE else first["note"]
    return CsvRun(spec, _data(first, ood_sets), status, reason, provenance, list(measurements.values()))


def _data(line: Line, ood_sets: Mapping[str, str]) -> DataInfo:
    sets = {Role.ood_test(name): SetInfo(name, 0, "", "") for name, group in ood_sets.items() if name and name != group}
    members = grouped((ood_sets[role.ood_set], role.ood_set) for role in sets)
    groups = {name: members.get(name, []) for name, group in ood_sets.items() if name and name == group}
    try:
        # A table has no preprocessing to make an instance from, and a report reads only what the class declares.
        kind = cast(InputKind, kind_named(line["input"] or InputKind.name))
    except ValueError:
        raise line.error("input", "must be a kind of input, such as images or vectors") from None
    pair, of_paper = line["pair"], line["of_paper"] == "1"
    label, note = line["data_label"] or pair, line["data_note"]
    return DataInfo(pair, label, note, (0, 0, 0), 0, sets, [], groups=groups, of_paper=of_paper, kind=kind)


def _measurement(line: Line, metrics: Metrics) -> Measurement:
    value = line.number("value") if line["value"].lower() not in ("", "nan", "n/a", "na") else math.nan
    selection, flag = _chosen(line, "selection", _SELECTIONS), _chosen(line, "flag", _FLAGS)
    metric = _chosen(line, "metric", metrics, ". Give a metric of your own with --plugins")
    if math.isnan(value) and metric.name in POSTER_METRICS and line["status"].lower() == Status.DONE:
        raise line.error("value", "is not a number, although the run is done. Fill it in, or set the status to missing")
    low, high = metric.limits
    if value < low - 1e-6 or value > high + 1e-6:
        raise line.error("value", f"is impossible for {metric.name}. Was the decimal mark lost in a spreadsheet?")
    return Measurement(selection, flag, line["ood_set"], metric.name, value, line["note"], line["shift"])


def _chosen(line: Line, column: str, known: Mapping[str, T], hint: str = "") -> T:
    try:
        return known[choose(column, line[column], known)]
    except BenchError:
        raise line.error(column, f"must be one of {', '.join(filter(None, known))}{hint}") from None


def _settings(line: Line, column: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line[column] or "{}"))
    except (ValueError, TypeError):
        raise line.error(column, 'must be JSON, such as {"epochs": 50}') from None
