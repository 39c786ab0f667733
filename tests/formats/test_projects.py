"""Users' projects as the releases left them: `project-1` was run by commit 7769df7, and `project-2` by 1c40110.

Each has its plugins, a grid and a run folder for each case, and in `answers.json` what that release's export answered.
"""

import json
import os
import re
import shutil
import tarfile
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.common.checksums import sha256
from bench.shipping.verdicts import VERDICTS
from bench.training.recipe import GanRecipe, Recipe
from tests.support import noise_bundle, stored, write

HERE = Path(__file__).parent
GRIDS = {"out": "grid.toml", "given": "given.toml", "frozen": "frozen.toml", "vectors": "vectors.toml"}
QUICK = ["--tracking", "none", "--devices", "cpu", "--sections", "poster"]


def unpack(folder):
    """The project that has this run folder."""
    if folder == "out":
        shutil.copytree(HERE / "project-1", ".", dirs_exist_ok=True)
        for seed, name in enumerate(("known_train", "known_test", "far_all", "near_all", "other_all")):
            noise_bundle(f"data/{name}.npz", 30, seed=seed)
    else:
        with tarfile.open(HERE / "project-2.tar.xz") as archive:
            archive.extractall(".", filter="data")
        shutil.copytree("project-2", ".", dirs_exist_ok=True)


def command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def results_in(folder):
    return {file: sha256(file) for file in Path(folder).glob("*/*/*.safetensors") if file.parts[1] != "exports"}


@pytest.mark.parametrize("folder", GRIDS)
def test_a_released_folder_is_loaded_reported_and_exported_with_no_training(folder):
    unpack(folder)
    before, place = results_in(folder), ["method", "selection", "ood_set", "metric", "run", "code"]
    command("report", folder, "--sections", "poster,protocol,verdicts,near-copies")
    assert not json.loads(Path(folder, "report/.state.json").read_text())["failures"]
    old = pd.read_csv(f"{folder}/results.csv").fillna({"ood_set": ""}).set_index(place).value
    for frame in (bench.load(folder).frame, pd.read_csv(f"{folder}/report/results.csv").fillna({"ood_set": ""})):
        np.testing.assert_allclose(frame.set_index(place).value[old.index], old, rtol=1e-9)
    assert f"{old.index.get_level_values('run').nunique()} done" in command("status", folder)

    digits, exports = load_digits(), json.loads(Path("answers.json").read_text())
    samples = digits.data[1000:1012] if folder == "vectors" else list((15 * digits.images[1000:1012]).astype(np.uint8))
    rows = [name.partition("/")[2] for name in exports if name.startswith(f"{folder}/")]
    assert rows
    for row in rows:
        command("export", folder, "--method", row, "--force")
        answers, expected = bench.load_model(f"{folder}/exports/{row}").predict(samples), exports[f"{folder}/{row}"]
        # The releases put a threshold on a validation sample's own value, and it now lies in the gap above that.
        now, then = [VERDICTS.index(a.verdict) for a in answers], [VERDICTS.index(a["verdict"]) for a in expected]
        assert np.less_equal(now, then).all()
        assert np.equal(now, then).mean() > 0.5
        for name in ("score", "probs"):
            np.testing.assert_allclose([getattr(a, name) for a in answers], [a[name] for a in expected], 1e-4, 1e-6)
    assert results_in(folder) == before


@pytest.mark.parametrize(
    ("folder", "row", "file", "old", "new"),
    [
        ("given", "margin", "methods/margin.py", "second - first", "first - second"),
        ("given", "margin", "backbones/tiny.py", "ReLU", "Tanh"),
        # This one builds on a shipped method, so only its answers can tell.
        ("out", "distance", "methods/mine.py", "with_score(distance)", "with_score(-distance)"),
    ],
)
def test_a_plugin_that_was_edited_since_the_release_is_not_exported(folder, row, file, old, new):
    unpack(folder)
    write(file, Path(file).read_text().replace(old, new))
    with pytest.raises(bench.BenchError, match="has changed"):
        command("export", folder, "--method", row, "--force")
    assert not list(Path(folder).glob("exports/*"))


def test_where_no_answers_can_tell_a_plugin_is_exported_only_if_it_is_older_than_the_run():
    unpack("out")
    file = Path("methods/mine.py")
    write(file, file.read_text().replace('name = "distance"\n', 'name = "distance"\n    stochastic = True\n'))
    for each in Path("methods").glob("_*.py"):
        os.utime(each, (0, 0))
    os.utime(file, (later := bench.load("out").runs[1].fit["finished"] + 1, later))
    with pytest.raises(bench.BenchError, match=r"mine\.py"):
        command("export", "out", "--method", "distance", "--force")
    assert not list(Path("out").glob("exports/*"))
    os.utime(file, (0, 0))
    command("export", "out", "--method", "distance", "--force")
    assert bench.load_model("out/exports/distance").classes == ["0", "1", "2"]


@pytest.mark.parametrize(("folder", "rows"), [("out", ["mine", "distance"]), ("given", ["margin", "neco"])])
def test_running_a_released_folder_again_names_what_it_computes_anew_and_deletes_nothing(folder, rows):
    unpack(folder)
    before, output = results_in(folder), command("run", "--grid", GRIDS[folder], *QUICK)
    beforehand = output.partition(" cached")[0]
    assert [row for row in rows if row in beforehand] == rows
    assert before.items() < results_in(folder).items()
    assert {run.status for run in bench.load(folder).runs} == {"done"}
    assert rows[0] not in command("run", "--grid", GRIDS[folder], *QUICK).partition(" cached")[0]


def test_a_row_of_a_release_can_still_be_exported_after_another_has_run_in_its_folder():
    unpack("vectors")
    command("run", "--grid", "vectors.toml", "--methods", "ordinary", *QUICK)
    command("export", "vectors", "--method", "knn", "--variant", "1")
    answers = bench.load_model("vectors/exports/knn").predict(load_digits().data[1000:1012])
    expected = json.loads(Path("answers.json").read_text())["vectors/knn"]
    assert [each.score for each in answers] == pytest.approx([each["score"] for each in expected], abs=1e-5)


@pytest.mark.parametrize("recipe", [Recipe, GanRecipe])
@pytest.mark.parametrize(("default", "other"), [(0.9, 0.0), ("adam", "sgd"), (True, False), (None, 3)])
def test_a_new_setting_is_stated_only_away_from_its_default(recipe, default, other):
    later = make_dataclass("Later", [("new", type(other) | None, default)], bases=(recipe,), frozen=True)
    assert later().stated() == recipe().stated()
    assert later(new=other).stated() == recipe().stated() | {"new": other}


def test_a_changed_label_trains_nothing():
    unpack("out")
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
