"""Searches with real trials."""

import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest
from rich.console import Console

import bench
from bench.common.files import sqlite_uri
from bench.config.grid import asked_grid
from bench.store.folder import Store
from bench.store.searches import add_searches
from bench.tracking.address import Tracking
from bench.workflows.tuning.tuner import Tuner
from tests.support import cli, command, method_source, noise_bundle, planned, run, stored, wait_until, write

PAIR = """
    from bench import Images, Pair
    class Own(Pair):
        name = "{name}"
        train, test, val_ood = Images("own", "train"), Images("own", "test"), Images("{near}", "all")
        test_ood = {{"far": Images("far", "all")}}
"""


def tune(trials, objective=None, floor=None, **options):
    defaults = {"grid": None, "out": "out", "seeds": 1, "epochs": 2, "tracking": "none", "devices": "cpu"}
    return Tuner(asked_grid(**defaults | options), Console(quiet=True), trials, objective, floor, download=False).run()


def studies(out="out"):
    storage = sqlite_uri(Path(out, "tuning/optuna.db").absolute())
    return [optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)]


@pytest.mark.slow
def test_a_search_resumes_without_repeating_and_its_grid_runs_beside_the_defaults():
    tune(3, methods="knn")
    before = stored("out", "fits")
    (search,) = tune(6, methods="knn")
    (study,) = studies()
    assert before.items() <= stored("out", "fits").items()
    assert [trial.state for trial in study.trials] == [optuna.trial.TrialState.COMPLETE] * 6
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 6
    assert study.trials[0].params == {"lr": 1e-3, "weight_decay": 1e-3, "k": 50}
    assert search.best.values == study.best_params

    results = bench.run("out/tuned.toml", tracking="none", devices="cpu", sections="tuning", quiet=True)
    default, tuned = results.runs
    assert (results.out, default.spec.row, tuned.spec.row) == (Path("out").absolute(), "knn", "knn-tuned")
    assert tuned.spec.tuning == "6 trials for validation AUROC, with OOD images"
    assert (tuned.spec.params["k"], tuned.spec.recipe["lr"]) == (study.best_params["k"], study.best_params["lr"])
    for each, trial in ((default, search.trials[0]), (tuned, search.best)):
        scores = (each.predictions("paper", role).score for role in ("val", "val-ood"))
        assert bench.metrics.auroc(*scores) == trial.measured["auroc"]
    tables = {file.stem: file.read_text() for file in Path("out/report/tables").glob("*.md")}
    assert "| k-NN, tuned" in tables["digits-tuned"]
    assert "Every row had 6 trials" in tables["digits-searches"]
    assert tables["digits-trials"].count("| k-NN |") == 6
    assert Path("out/report/figures/search-history-digits.png").is_file()
    assert "has changed since" not in tables["digits-searches"]
    add_searches(Store(results.out), [replace(search, code="older")])
    bench.run("out/tuned.toml", tracking="none", devices="cpu", sections="tuning", quiet=True)
    assert "The code of k-NN has changed since" in Path("out/report/tables/digits-searches.md").read_text()
    assert search.rule.endswith(f"at least {0.95 * search.trials[0].measured['accuracy']:.3f}")


@pytest.mark.parametrize(("objective", "replaced"), [("auroc", ["far"]), ("id-only", ["far", "near"])])
def test_neither_test_data_nor_under_id_only_any_ood_image_tunes(objective, replaced):
    write("datasets/own.py", PAIR.format(name="own", near="near"))
    outcomes = []
    for version in (0, 1):
        noise_bundle(f"data{version}/own_train.npz", 90)
        noise_bundle(f"data{version}/own_test.npz", 30, seed=2, labels=np.roll(np.arange(30) % 3, version))
        for number, name in enumerate(("near", "far")):
            noise_bundle(f"data{version}/{name}_all.npz", 30, seed=10 * number + 3 + version * (name in replaced))
        (search,) = tune(2, objective, methods="ordinary", pairs="own", data=f"data{version}", out=f"out{version}")
        outcomes.append([(trial.values, trial.objective_value) for trial in search.trials])
    assert outcomes[0] == outcomes[1]


def test_a_collapsed_network_cannot_win_and_a_failed_trial_counts():
    # Its first trial detects perfectly and classifies nothing, and its third fails.
    source = method_source(
        "cheat",
        loss="cross_entropy(net(batch.x), batch.y) * (self.mode > 0.001)",
        predict="Prediction.from_logits(net(x)).with_score(x.mean((1, 2, 3)) * (self.mode < 0.001))",
        top="from bench import tunable",
    ).replace("\n\n    def loss", "\n    mode: float = tunable(0.0, low=0.0, high=1.0)\n\n    def loss")
    write("methods/cheat.py", source)
    write("methods/bad.py", method_source("bad", loss="1 / 0"))
    write("datasets/own.py", PAIR.format(name="own", near="near") + "        keeps_copies = True")
    for split in ("train", "test"):
        labels = np.arange(90) % 3
        noise_bundle(f"data/own_{split}.npz", 90, images=np.eye(3, dtype=np.uint8)[labels][:, None].repeat(3, 1) * 200)
    for name in ("near", "far"):
        noise_bundle(f"data/{name}_all.npz", 30, images=np.full((30, 8, 8), 255, np.uint8))
    cheat, bad = tune(3, floor=0.9, methods="cheat,bad", pairs="own", data="data", epochs=10, set="batch_size=8")
    assert (cheat.trials[0].measured["auroc"], cheat.trials[0].note != "") == (1, True)
    assert (cheat.best.measured["auroc"], cheat.best.measured["accuracy"]) == (0.5, 1)
    assert (len(bad.trials), bad.best) == (3, None)
    assert [each.row for each in planned("out/tuned.toml").runs] == ["cheat", "cheat-tuned", "bad"]


@pytest.mark.slow
def test_a_later_search_keeps_the_grid_of_an_earlier_one_with_the_users_edits():
    tune(1, "id-only", methods="ordinary", epochs=1)
    Path("out/tuned.toml").write_text(Path("out/tuned.toml").read_text().replace("seeds = 1", "seeds = 2"))
    for _ in range(2):
        tune(1, "id-only", methods="energy", epochs=1)
    grids = {file.name: {(run.row, run.seed) for run in planned(file).runs} for file in Path("out").glob("*.toml")}
    assert grids == {
        "tuned.toml": {("energy", 0), ("energy-tuned", 0)},
        "tuned-1.toml": {(row, seed) for row in ("ordinary", "ordinary-tuned") for seed in (0, 1)},
    }


def test_a_default_that_the_method_works_out_is_the_first_trial_and_no_number():
    (search,) = tune(2, "auroc", methods="vim", epochs=1)
    default, *drawn = (trial.values["principal"] for trial in search.trials)
    assert (default, [0.05 <= each <= 0.9 for each in drawn]) == (None, [True] * (len(search.trials) - 1))
    assert ["principal" in each.params for each in studies()[0].trials[:2]] == [False, True]
    tuned = {run.row: run.params["principal"] for run in planned("out/tuned.toml").runs}
    assert tuned == {"vim": None, "vim-tuned": search.best.values["principal"]}


def test_each_pair_gets_its_own_values():
    write("datasets/first.py", PAIR.format(name="first", near="near") + '        settings = {"lr": 0.005}')
    for seed, name in enumerate(("own_train", "own_test", "near_all", "far_all")):
        noise_bundle(f"data/{name}.npz", 90, seed=10 + seed)
    searches = tune(2, "id-only", methods="energy", pairs="first,digits", data="data")
    rates = {each.pair: each.recipe["lr"] for each in planned("out/tuned.toml").runs if each.row == "energy-tuned"}
    assert rates == {search.pair: search.best.values["lr"] for search in searches}
    assert len(set(rates.values())) > 1


@pytest.mark.slow
def test_a_killed_search_ends_at_its_budget_with_the_same_trials_and_is_mirrored_once():
    import mlflow

    (undisturbed,) = tune(13, methods="edl", out="reference", workers=1)
    arguments = ["tune", "--methods", "edl", "--trials", 13, "--epochs", 2, "--devices", "cpu", "--out", "out"]
    for fits in (3, 9, 11):
        with command(*arguments) as process:
            wait_until(lambda fits=fits: len(stored("out", "fits")) >= fits)
            process.send_signal(signal.SIGKILL)
    status, output = cli(*arguments)
    (study,) = studies()
    assert status == 0
    assert "bench run --grid out/tuned.toml" in output
    assert [(trial.params, trial.value) for trial in study.trials] == [
        (t.values, t.objective_value) for t in undisturbed.trials
    ]
    client = mlflow.MlflowClient(Tracking.choose(None, Path("out").absolute()).uri)
    logged = client.search_runs([client.get_experiment_by_name("bench/out").experiment_id])
    by_number = {int(each.data.params["trial"]): each.data.metrics["val/auroc"] for each in logged}
    assert (len(logged), by_number) == (13, {t.number: t.measured["auroc"] for t in undisturbed.trials})
    fits = stored("out", "fits")
    run("out/tuned.toml", epochs=None)
    assert stored("out", "fits") == fits
