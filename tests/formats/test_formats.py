"""What users stored must always open. The folders beside this file were written by their format's first version.

Never write them anew: a new format adds a folder of its own.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.datasets import load_digits

import bench
from bench.config.grid import load_grid
from bench.data.bundles import FORMAT as BUNDLE_FORMAT, open_bundle
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.results.view import View
from bench.shipping.classifier import VoidBound
from bench.shipping.package import FORMAT as EXPORT_FORMAT
from bench.store.folder import FORMAT, Store
from bench.workflows.tuning.storage import OptunaStorage
from tests.support import FAILED_SECTION

HERE = Path(__file__).parent


with tarfile.open(HERE / "methods-2.tar.xz") as _archive:
    EARLIER_METHODS = sorted(json.load(_archive.extractfile("methods-2/answers.json")))


def versions(kind, newest):
    return pytest.mark.parametrize("folder", [HERE / f"{kind}-{number}" for number in range(1, newest + 1)], ids=str)


@versions("run", FORMAT)
def test_a_run_folder_and_its_table_give_their_values_and_a_report(folder):
    out = Path(shutil.copytree(folder, "out")).absolute()
    expected = pd.read_csv(out / "results.csv").set_index(["method", "selection", "metric"]).value
    for source in (out, out / "results.csv"):
        frame = bench.Results(out, [source]).frame.set_index(["method", "selection", "metric"])
        np.testing.assert_allclose(frame.value[expected.index], expected, rtol=1e-9)
    results = bench.Results(out, view=View(sections=["poster", "tuning", "inference-time", "training-time"]))
    write_report(results, Registry(), Console(quiet=True))
    assert FAILED_SECTION not in (out / "report/index.html").read_text()
    assert "Every row had 2 trials" in (out / "report/tables/digits-searches.md").read_text()


def test_a_table_of_format_2_keeps_its_shifted_sets_apart():
    file, place = HERE / "results-2.csv", ["shift", "metric"]
    expected = pd.read_csv(file, keep_default_na=False).set_index(place).value
    np.testing.assert_allclose(
        bench.Results(Path("out"), [file]).frame.set_index(place).value[expected.index], expected
    )


@versions("run", FORMAT)
def test_a_study_gives_its_trials_and_its_grid(folder):
    out = Path(shutil.copytree(folder, "out")).absolute()
    (search,) = bench.load(out).searches
    assert OptunaStorage(Store(out), pytest.fail).points(search.key) == [trial.values for trial in search.trials]
    rows = load_grid(out / "tuned.toml").rows.values()
    assert {key: value for row in rows for key, value in row.params.items() if key != "of"} == search.best.values


@versions("export", EXPORT_FORMAT)
def test_an_export_gives_its_answers(folder):
    (expected,) = json.loads((folder / "answers.json").read_text())
    (answer,) = bench.load_model(folder).predict(folder / "image.png")
    assert (answer.label, answer.verdict) == (expected["class"], expected["verdict"])
    assert (*answer.probs, answer.score) == pytest.approx((*expected["probs"].values(), expected["score"]), abs=1e-5)


def test_an_export_of_vectors_gives_its_answers():
    folder = HERE / "export-2-vectors"
    expected = pd.read_csv(folder / "answers.csv", dtype={"class": str})
    with pytest.warns(VoidBound):
        model = bench.load_model(folder)
    answers = model.predict(folder / "samples.csv")
    assert [(each.label, each.verdict) for each in answers] == list(
        zip(expected["class"], expected.verdict, strict=True)
    )
    assert [each.score for each in answers] == pytest.approx(expected.score.tolist(), abs=1e-5)
    assert "validation samples" in model.drift(answers).summary


@versions("bundle", BUNDLE_FORMAT)
def test_a_bundle_gives_its_images(folder):
    bundle = open_bundle(folder / "ramp_train.npz")
    np.testing.assert_array_equal(next(bundle._chunks(1 << 20)).ravel(), np.arange(32))
    assert (bundle.labels.tolist(), bundle.note) == ([0, 1], "a ramp")


@pytest.fixture(scope="module")
def earlier_exports(tmp_path_factory):
    """1c40110's export of each method that has changed since, and of two that only use the shared mathematics."""
    folder = tmp_path_factory.mktemp("exports")
    with tarfile.open(HERE / "methods-2.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "methods-2"


@pytest.mark.parametrize("method", EARLIER_METHODS)
def test_an_export_of_a_method_that_has_changed_since_gives_its_answers(method, earlier_exports):
    expected = json.loads((earlier_exports / "answers.json").read_text())[method]
    plugins = [earlier_exports / "tiny.py", earlier_exports / "mine.py"]
    model = bench.load_model(earlier_exports / method, plugins=plugins)
    answers = model.predict(list((15 * load_digits().images[:12]).astype(np.uint8)))
    for name in ("score", "probs"):
        np.testing.assert_allclose([getattr(a, name) for a in answers], [a[name] for a in expected], 1e-3, 1e-5)
    assert [list(a.label_set or ()) for a in answers] == [a["set"] or [] for a in expected]
