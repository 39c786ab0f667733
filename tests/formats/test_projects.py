"""What is in a key, and what a run folder of an earlier release keeps. `project-1/out` comes from commit 7769df7."""

import re
import shutil
from dataclasses import make_dataclass
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.training.recipe import GanRecipe, Recipe
from tests.support import noise_bundle, stored, write

HERE = Path(__file__).parent


def project(size):
    """A user's plugins, grid and data. The images have the size that the run asks for, so no resizing enters a key."""
    shutil.copytree(HERE / "project-1", ".", dirs_exist_ok=True)
    for seed, name in enumerate(("known_train", "known_test", "far_all", "near_all", "other_all")):
        noise_bundle(f"data/{name}.npz", 30, shape=(size, size), seed=seed)


def test_a_released_folder_with_a_users_plugins_gives_its_table_and_loses_nothing_when_it_is_run_again():
    project(8)
    old, new = pd.read_csv("results.csv"), bench.load("out").frame
    # Format 2 adds metrics and columns.
    new = new[new.metric.isin(old.metric)].reset_index(drop=True)
    columns = ["method", "selection", "metric", "value", "run", "code"]
    pd.testing.assert_frame_equal(new[columns], old[columns], check_dtype=False)
    before = stored("out", "*")
    results = bench.run("grid.toml", tracking="none", devices="cpu", sections="poster", quiet=True)
    assert [run.status for run in results.runs] == ["done", "done"]
    assert before.items() < stored("out", "*").items()


@pytest.mark.parametrize("recipe", [Recipe, GanRecipe])
@pytest.mark.parametrize(("default", "other"), [(0.9, 0.0), ("adam", "sgd"), (True, False), (None, 3)])
def test_a_new_setting_is_stated_only_away_from_its_default(recipe, default, other):
    later = make_dataclass("Later", [("new", type(other) | None, default)], bases=(recipe,), frozen=True)
    assert later().stated() == recipe().stated()
    assert later(new=other).stated() == recipe().stated() | {"new": other}


def test_a_changed_label_trains_nothing():
    project(8)
    bench.run("grid.toml", tracking="none", devices="cpu", sections="poster", quiet=True)
    before, source = stored("out", "fits"), re.sub(r" +label = .*\n", "", Path("methods/mine.py").read_text())
    for label in ("Second", None):
        write(
            "methods/mine.py",
            source.replace('name = "mine"\n', 'name = "mine"\n' + f"    label = {label!r}\n" * bool(label)),
        )
        results = bench.run("grid.toml", tracking="none", devices="cpu", sections="poster", quiet=True)
        assert (results.runs[0].spec.label, results.runs[0].status) == (label or "Ordinary", "done")
        assert stored("out", "fits") == before
