"""The search without any training."""

import math
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from rich.console import Console

from bench import BenchError
from bench.common.files import sqlite_uri
from bench.config.grid import Grid, asked_grid
from bench.planning.building import row_tree
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.store.folder import Store
from bench.store.searches import Trial, add_searches, check_searches
from bench.workflows.tuning.grid_file import without_overrides, write_grid
from bench.workflows.tuning.space import Space
from bench.workflows.tuning.storage import OptunaStorage, propose, rounds
from bench.workflows.tuning.tuner import Tuner
from tests.support import digit_folder, planned, write


def space_of(row, scores_count=True, **overrides):
    rows = Rows(Grid("g", overrides=overrides), Registry())
    return Space(row_tree(row, rows.pair("digits"), rows), scores_count=scores_count)


def search(space, budget, objective):
    trials = []
    for numbers in rounds(budget):
        points = []
        for _ in numbers:
            points.append(propose(space, trials, points))
        trials += [Trial(n, values, "", {}, objective(values), "") for n, values in zip(numbers, points, strict=True)]
    return trials


def near_a_rate(values):
    return -abs(math.log10(values["lr"] / 5e-3))


def test_the_space_is_the_recipe_and_the_tunables_of_a_row_and_of_what_it_stands_on():
    assert space_of("ae-dnn-av").defaults == {"lr": 1e-3, "weight_decay": 1e-3, "lam": 0.05}
    assert list(space_of("dropout-off").dimensions) == ["lr", "weight_decay", "dropout.dropout"]
    assert list(space_of("knn").dimensions) == ["lr", "weight_decay", "k"]
    assert list(space_of("knn", scores_count=False).dimensions) == ["lr", "weight_decay"]


def test_a_larger_budget_adds_new_points_to_the_same_first_ones():
    space = space_of("knn", weight_decay=0)
    short, long = ([trial.values for trial in search(space, budget, near_a_rate)] for budget in (3, 14))
    assert long[0] == {"lr": 1e-3, "weight_decay": 0, "k": 50}
    assert long[:3] == short
    assert len({tuple(values.values()) for values in long}) == 14
    assert all(type(each["k"]) is int and 1e-4 <= each["lr"] <= 1e-2 and each["weight_decay"] > 0 for each in long[1:])


def test_later_trials_gather_where_the_objective_is_high_and_shun_what_fails():
    trials = search(space_of("edl"), 40, lambda values: None if values["lr"] < 3e-4 else near_a_rate(values))
    late = [trial.values["lr"] for trial in trials[20:]]
    # A uniform draw has a third of its rates here.
    assert sum(2e-3 < rate <= 1e-2 for rate in late) >= 14


def test_all_methods_draw_the_same_random_rates():
    first, second = ([t.values["lr"] for t in search(space_of(row), 8, near_a_rate)] for row in ("ordinary", "odin"))
    assert first == second


def test_a_study_is_optunas_and_heals():
    store, space, said = Store(Path("out").absolute()), space_of("edl"), []
    trials = search(space, 4, near_a_rate)
    studies = OptunaStorage(store, said.append)
    studies.record("s", space, [*trials[:2], replace(trials[2], objective_value=None)])
    studies.record("s", space, trials)
    assert studies.points("s") == [trial.values for trial in trials]
    studies.close()
    file = store.path("tuning/optuna.db")
    assert optuna.load_study(study_name="s", storage=sqlite_uri(file)).best_value == max(
        t.objective_value for t in trials
    )
    file.write_bytes(file.read_bytes()[:5000])
    assert OptunaStorage(store, said.append).points("s") == []
    assert "optuna.db" in said[0]


def test_damaged_searches_are_named_and_set_aside():
    store, said = Store(Path("out")), []
    add_searches(store, [])
    check_searches(store, said.append)
    store.path("tuning/searches.json").write_text('{"searches": []}')
    check_searches(store, said.append)
    assert (len(said), len(list(store.path("damaged").iterdir()))) == (1, 1)


def test_a_written_grid_gives_the_rows_that_the_options_did():
    text = """
        pairs = ["digits"]
        edl.lr = 0.02
        [rows."é.x"]
        method = "ae-dnn-av"
        params = { lr = 0.03, lam = 0.2, epochs = 4 }
        [per_pair.Digits]
        epochs = 9
    """
    options = {"grid": write("g.toml", text), "epochs": 2, "set": ["lr=5e-4", "ae-dnn.lam=0.3"], "seeds": 1}
    options["first_seed"] = 2
    rows = Rows(asked_grid(**options), Registry())
    write_grid(without_overrides(rows, [rows.pair("digits")]), Path("out/again.toml").absolute())
    assert planned("out/again.toml").runs == planned(**options).runs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, None, None), "--trials"),
        ((5, "accuracy", None), "'accuracy'.*id-only"),
        ((5, None, 90), "--min-accuracy.*90"),
        ((5, "auroc", None), "--val-ood"),
        ((10**9, None, None), "100,000"),
    ],
)
def test_a_search_that_cannot_be_is_refused(arguments, message):
    grid = asked_grid(None, images=digit_folder("photos", {"a": 0, "b": 1}), methods="edl")
    with pytest.raises(BenchError, match=message):
        Tuner(grid, Console(quiet=True), *arguments, download=False)
