"""A report on a user's own folder, run from inside it, with a sweep and a score that is upside down."""

import re
import shutil
from pathlib import Path

import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

import bench
from bench.results.measures import Flag
from bench.workflows.clean import clean
from tests.reports.facts import leader_in, stated
from tests.support import FAILED_SECTION, digit_folder, method_source, planned, run, stored, words_of, write

BACKWARDS = "(plain := Prediction.from_logits(net(x))).with_score(-plain.score)"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    digit_folder(home / "photos", {"a": 0, "b": 1, "c": 2, "d": 8}, count=60)
    digit_folder(home, {"others": 5}, count=60)
    write(home / "backwards.py", method_source("backwards", predict=BACKWARDS))
    return home


def options(home):
    data = {"images": ".", "hold_out": "d", "val_ood": home / "others", "plugins": home / "backwards.py"}
    return data | {"methods": "ordinary,knn,backwards", "sweep": "knn.k=1,3", "epochs": 12, "out": None}


@pytest.fixture(scope="module")
def results(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home / "photos")
        return run(**options(home), sections=None)


@pytest.fixture(scope="module")
def page(results):
    assert FAILED_SECTION not in (results.out / "report/index.html").read_text()
    return words_of(results.out / "report/index.html")


def test_nothing_speaks_of_the_paper_or_of_a_gan(page):
    assert not re.findall(r".{30}(?:(?<!--selection )\bpaper|poster|GAN|authors).{30}", page)


def test_a_sweep_has_a_row_for_each_value_and_a_figure(results):
    assert [row.label for row in results.comparisons[0].rows] == ["Ordinary", "k-NN [k=1]", "k-NN [k=3]", "backwards"]
    assert len(list(results.out.glob("report/figures/sweep-*.pdf"))) == 1


@pytest.mark.parametrize(
    ("sweep", "message"),
    [("lr=1", "two values or more"), ("knn.k=1,2", "changes none"), ("lr=1,x", "must be a number")],
)
def test_a_sweep_that_cannot_work_is_refused(sweep, message):
    with pytest.raises(bench.BenchError, match=message):
        planned(methods="edl", sweep=sweep)


def test_the_advice_follows_the_validation_images(results):
    def auroc(row):
        known, strange = (row.stored[0].predictions("id-only", role).score for role in ("val", "val-ood"))
        return roc_auc_score([0] * len(known) + [1] * len(strange), [*known, *strange])

    # At the epoch that an export takes.
    best = max(results.comparisons[0].rows, key=auroc)
    assert [each["row"] for each in stated(results, "findings", "advice")] == [best.label]
    assert leader_in(results, "auroc")["gap"].image_margin > 0


def test_a_score_that_is_upside_down_is_flagged(results):
    flag = stated(results, "poster", "flag")[0]
    assert (flag["flag"], flag["rows"], flag["count"]) == (Flag.UPSIDE_DOWN, ["backwards"], 1)
    assert set(results.frame.query("metric == 'auroc' and method != 'backwards'").flag) == {""}


def test_a_run_folder_is_never_read_as_images_and_versions_of_the_data_are_told_apart(results, home, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home / "photos", Path("photos").absolute()))
    before = stored("runs/photos", "fits")
    assert run(**options(home)).runs[0].data.class_names == ["a", "b", "c"]
    assert stored("runs/photos", "fits") == before
    Path("a/0.png").unlink()
    first, second = run(**options(home) | {"methods": "ordinary", "sweep": None, "epochs": 1}).comparisons
    assert "180" in first.data.label
    assert "179" in second.data.label


def test_clean_lists_what_older_code_left_and_removes_it_only_when_told(results, home, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home / "photos", Path("photos").absolute()))
    out, console = Path("runs/photos").absolute(), Console(record=True, width=300)
    edited = {"plugins": write("../edited.py", method_source("backwards"))}
    old = results.runs[-1].spec
    run(**options(home) | edited)
    before, mine = stored(out, "*"), write(out / "fits/mine/notes.txt", "mine")
    clean(out, console, remove=False)
    assert re.search(rf"\d kB  {old.model.fit}", console.export_text())
    assert stored(out, "*") == before
    clean(out, console, remove=True)
    gone = [old.model.fit, *(address for sets in old.evaluations.values() for address in sets.values())]
    assert before.keys() - stored(out, "*").keys() == {Path(each).name for each in gone}
    assert mine.exists()
    assert set(bench.load(out).frame.status) == {"done"}
