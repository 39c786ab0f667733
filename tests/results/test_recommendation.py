"""Which row is recommended among rows that are about as good, and what never has a say in it."""

import html
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

import bench
from bench.common.checksums import checksums, read_checked, write_checked
from bench.common.files import read_json
from bench.core.roles import Role, Selection
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.results.recommendation import Advantage, _simplest, recommend
from bench.store.folder import REPORT_STATE, Store
from bench.store.manifest import Manifest
from bench.workflows.sync import sync
from tests.support import run, write

PAIR = """
from bench import Images, Pair

class Kept(Pair):
    name = "kept"
    train, test = Images("digits", "train", classes=range(3)), Images("digits", "test", classes=[0, 1])
    calibration = Images("digits", "test", classes=[2])
    val_ood, test_ood = Images("digits", "all", classes=[7]), {"eights": Images("digits", "all", classes=[8])}
"""
ROWS = "ordinary,energy,knn,dropout,dropout-off,tta,outlier-exposure-syn"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("recommended")
    options = {"plugins": write(home / "kept.py", PAIR), "pairs": "kept", "backbone": "mlp", "image_size": 16}
    return run(out=home / "out", methods=ROWS, epochs=4, set="batch_size=16", **options | {"sections": "findings"})


@pytest.mark.parametrize(
    ("values", "chosen", "advantage"),
    [
        ({"dropout-off": 0.901, "knn": 0.900}, "dropout-off", None),
        ({"dropout-off": 0.900, "knn": 0.901}, "dropout-off", Advantage.LESS_ARITHMETIC),
        ({"energy": 0.900, "knn": 0.901}, "energy", Advantage.LESS_ARITHMETIC),
        ({"ordinary": 0.900, "energy": 0.901}, "ordinary", Advantage.FEWER_PARTS),
        ({"ordinary": 0.900, "outlier-exposure-syn": 0.901}, "ordinary", Advantage.NO_OUTLIERS),
        ({"energy": 0.900, "dropout": 0.901}, "energy", Advantage.LESS_ARITHMETIC),
        ({"energy": 0.900, "tta": 0.901}, "energy", Advantage.LESS_ARITHMETIC),
        ({"knn": 0.900, "ordinary": 0.900}, "ordinary", None),
        ({"ordinary": 0.900, "dropout": 0.903}, "dropout", None),
    ],
)
def test_of_rows_about_as_good_the_simpler_wins_for_its_true_reason(results, values, chosen, advantage):
    rows = {row.name: row for row in results.comparisons[0].rows}
    for metric, sign in (("auroc", 1), ("nll", -5)):
        found = _simplest({rows[name]: sign * each for name, each in values.items()}, Selection.ID_ONLY, metric, "")
        assert (found.row.name, found.advantage) == (chosen, advantage)


def test_the_report_gives_the_recommendations_own_reason(results):
    found = results.comparisons[0].recommendation
    assert f"{found.values[found.row]:.3f}" in found.reason()
    assert found.reason() in html.unescape((results.out / "report/index.html").read_text())


def test_a_row_of_one_network_beats_the_same_probabilities_with_a_score_on_top(results):
    rows = [row for row in results.comparisons[0].rows if row.name in ("knn", "energy", "ordinary")][::-1]
    for at, row in enumerate(rows):
        (seed,) = row.runs
        sets = {role: each for role, each in seed.spec.evaluations["id-only"].items() if role != Role.VAL_OOD}
        rows[at] = replace(row, runs=[replace(seed, spec=replace(seed.spec, evaluations={Selection.ID_ONLY: sets}))])
    found = recommend(rows, Selection.ID_ONLY)
    assert (found.metric, len(found.values), found.row.name) == ("nll", 3, "ordinary")


@pytest.mark.slow
def test_no_report_metric_or_mlflow_entry_reads_the_calibration_predictions(results):
    store = Store(Path(shutil.copytree(results.out, "out", ignore=shutil.ignore_patterns("report"))).resolve())
    manifest, unknown = Manifest.read(store), Role.ood_calibration("eights")
    for spec in manifest.runs:
        for sets in (each for each in spec.evaluations.values() if not spec.sweep_of):
            sets[unknown] = sets[Role.CALIBRATION]
            folder = store.path(sets[unknown])
            record = read_checked(folder / "record.json")
            (folder / "record.json").unlink()
            (folder / "predictions.safetensors").write_bytes(b"unreadable")
            write_checked(folder / "record.json", record | {"files": checksums(folder)})
    (info,) = manifest.data.values()
    info.sets[unknown] = replace(info.sets[Role.CALIBRATION], origin="spare eights")
    manifest.save(store)

    damaged = bench.load("out")
    with pytest.raises(bench.BenchError):
        damaged.runs[0].predictions("id-only", Role.CALIBRATION)
    write_report(damaged, Registry(), Console(quiet=True))
    sync(store.root, None)
    assert read_json(store.root / "report" / REPORT_STATE)["failures"] == []
    assert damaged.frame.equals(results.frame)
    ours, theirs = (each.comparisons[0].recommendation for each in (damaged, results))
    assert (ours.reason(), list(ours.values.values())) == (theirs.reason(), list(theirs.values.values()))


@pytest.mark.slow
def test_the_seed_of_a_conformal_row_is_not_chosen_by_its_calibration_samples():
    (comparison,) = run(methods="ordinary,lac", seeds=2, backbone="mlp", image_size=8).comparisons
    for row in comparison.rows:
        worst_first = sorted(row.runs, key=lambda seed: seed.validation_score("id-only"))
        assert replace(row, runs=worst_first).shipped("id-only") is worst_first[0 if row.name == "lac" else 1]
