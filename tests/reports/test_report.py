import re
import shutil
from dataclasses import replace
from pathlib import Path

import markupsafe
import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

import bench
from bench.core.predictions import Predictions
from bench.plugins.registry import Registry
from bench.reporting import latex
from bench.reporting.build import write_report
from bench.reporting.sections import reports_in
from bench.results.measures import Flag
from bench.results.view import View
from bench.store.arrays import save_predictions
from bench.store.folder import Store
from bench.store.manifest import Manifest
from bench.typesetting import markdown
from tests.reports.facts import leader_in, stated
from tests.support import FAILED_SECTION, cli, write


def invent(template, outcomes, sections=("poster",)):
    """A run folder with known accuracies. Each outcome is (changes to the run, right answers out of 100)."""
    store, runs = Store(Path("out").absolute()), []
    for index, (changes, right) in enumerate(outcomes):
        labels = np.arange(100) % 2
        answers = np.zeros(100, int) if right is None else np.where(np.arange(100) < right, labels, 1 - labels)
        with store.writing(f"evaluations/{index}") as draft:
            save_predictions(draft, Predictions(labels, np.eye(2)[answers], np.arange(100.0)))
        sets = dict.fromkeys(template.spec.evaluations["paper"], f"evaluations/{index}")
        runs.append(replace(template.spec, evaluations={"paper": sets}, **changes))
    shutil.copytree(template.store.path(template.spec.model.fit), store.path(template.spec.model.fit))
    Manifest().with_runs(runs, [template.data]).save(store)
    write_report(bench.Results(store.root, view=View(sections=sections)), Registry(), Console(quiet=True))
    return Path("out/report/tables/digits-paper.md").read_text()


def test_unlike_runs_are_not_pooled(small_demo):
    three = [({"params": {"members": 3}, "seed": seed}, right) for seed, right in enumerate([90, 92, 94])]
    lines = invent(small_demo.runs[0], [*three, ({"params": {"members": 5}}, 99)]).splitlines()
    first, second = ([cell.strip() for cell in line.split("|")] for line in lines if line.startswith("| Ordinary"))
    assert (first[1], first[2][5:-6], first[-2]) == (r"Ordinary \[members=3\]", "0.920 ± 0.020", "3")
    assert (second[1], second[2], second[-2]) == (r"Ordinary \[members=5\]", "**0.990**", "1")


def test_a_collapsed_seed_stays_in_the_table_and_is_flagged(small_demo):
    table = invent(small_demo.runs[0], [({"seed": 0}, 90), ({"seed": 1}, None)])
    assert "| Ordinary † | 0.700 ± 0.283 |" in table
    results = bench.load("out")
    assert stated(results, "poster", "flag") == [{"flag": Flag.COLLAPSED, "rows": ["Ordinary"], "count": 1, "seeds": 2}]
    assert results.frame.query("metric == 'accuracy'").flag.tolist() == ["", "collapsed"]


def test_a_collapsed_row_is_never_named_the_best(small_demo):
    outcomes = [({"row": "lazy", "label": "Lazy"}, None), ({"row": "poor", "label": "Poor"}, 70)]
    invent(small_demo.runs[0], outcomes, ["poster", "findings"])
    assert [leader_in(bench.load("out"), metric)["row"] for metric in ("accuracy", "nll", "ece")] == ["Poor"] * 3
    assert not re.search("Lazy.*(\\*\\*|<ins>)", Path("out/report/tables/digits-paper.md").read_text())


def test_names_stay_text_in_every_format(small_demo):
    name = "=é_1 & <b>$\\bad{ 50%|"
    assert markdown.escape(name) in invent(small_demo.runs[0], [({"row": name, "label": name}, 90)])
    assert "=é_1 &amp; &lt;b&gt;$\\bad{ 50%|" in Path("out/report/index.html").read_text()
    expected = r"=\'{e}\_1 \& \ensuremath{<}b\ensuremath{>}\${\textbackslash}bad\{ 50\%{\textbar}"
    assert expected in Path("out/report/tables/digits-paper.tex").read_text()
    assert set(pd.read_csv("out/report/results.csv").method) == {f"'{name}"}


def test_latex_gets_a_code_point_for_what_it_cannot_set():
    assert latex.escape("θ ǎ 中 Ж ą") == r"\ensuremath{\theta} \v{a} (U+4E2D) (U+0416) (U+0105)"


def test_latex_sets_greek_letters_and_small_digits():
    assert latex.escape("τΩ₀³") == r"\ensuremath{\tau}\ensuremath{\Omega}\ensuremath{_0}\ensuremath{^3}"


def test_an_undefined_value_is_absent_and_not_zero(small_demo):
    predictions = {run.spec.row: run.predictions("paper") for run in small_demo.runs}
    assert predictions["ordinary"].epistemic is None
    assert (predictions["ensembles"].epistemic > 0).all()


def test_results_csv_holds_what_the_stored_predictions_give(small_demo):
    frame = pd.read_csv(small_demo.out / "report/results.csv")
    required = "pair, method, params, backbone, recipe, ood_set, seed, selection, metric, value, status, note, run"
    assert list(frame.columns[:13]) == required.split(", ")
    run = small_demo.runs[-1]
    known, unknown = (run.predictions("id-only", role).score for role in ("test", "test-ood:digits-8-9"))
    expected = roc_auc_score([0] * len(known) + [1] * len(unknown), [*known, *unknown])
    line = frame.query("run == @run.spec.key and selection == 'id-only' and metric == 'auroc'")
    assert line.value.item() == pytest.approx(expected)


def test_the_report_says_what_was_shortened_and_that_the_pair_is_a_toy(small_demo):
    (comparison,) = small_demo.comparisons
    (recipe,) = bench.wording.recipe_notes(comparison)
    assert {"epochs", "gan.bank"} <= set(recipe.facts["changed"])
    formats = {"index.html": markupsafe.escape, "tables/digits-id-only.tex": latex.escape}
    for file, escape in (formats | {"tables/digits-paper.md": markdown.escape}).items():
        text = (small_demo.out / "report" / file).read_text()
        assert all(str(escape(note)) in text for note in (recipe, comparison.data.note, "1/K"))


def test_the_report_is_rebuilt_from_a_moved_folder_without_data(small_demo):
    shutil.copytree(small_demo.out, "moved", ignore=shutil.ignore_patterns("report"))
    status, output = cli("report", "moved", env={"BENCH_DATA": "absent"})
    assert (status, Path("absent").exists()) == (0, False), output
    assert "AE-DNN (OOD gen.)" in output
    files = [file.relative_to(small_demo.out) for file in (small_demo.out / "report").rglob("[!.]*.*")]
    assert {file.suffix for file in files} == {".html", ".csv", ".tex", ".md", ".pdf", ".png"}
    for file in files:
        assert Path("moved", file).read_bytes() == (small_demo.out / file).read_bytes(), file


def test_a_failing_report_plugin_costs_only_its_section_and_a_users_file_stays(small_demo):
    write("reports/bad.py", "import bench\nclass Bad(bench.Report):\n name = 'bad'\n def build(self, results): 1 / 0")
    mine = write("out/report/tables/mine.tex", "mine")
    assert "0.900" in invent(small_demo.runs[0], [({}, 90)], ["poster", "bad"])
    assert "bad.py, line 4: ZeroDivisionError" in Path("out/report/index.html").read_text()
    assert Path("out/report/index.html").read_text().count(FAILED_SECTION) == 1
    assert mine.read_text() == "mine"


def test_a_report_plugin_that_exits_fails_alone(small_demo):
    write(
        "reports/bad.py",
        "import bench\nclass Bad(bench.Report):\n name = 'bad'\n def build(self, _): __import__('sys').exit(0)",
    )
    assert "0.900" in invent(small_demo.runs[0], [({}, 90)], ["poster", "bad"])
    assert "bad.py, line 4: SystemExit" in Path("out/report/index.html").read_text()


def test_a_users_own_page_is_not_overwritten(small_demo):
    mine = write("paper/report/index.html", "mine")
    status, output = cli("report", small_demo.out, "--sections", "poster", "--out", "paper")
    assert (status, mine.read_text(), list(mine.parent.iterdir())) == (2, "mine", [mine])
    assert "index.html" in output


@pytest.mark.parametrize("page", [None, '<p>Every value is in <a href="results.csv">'], ids=["today's", "earlier"])
def test_a_report_that_lost_its_hidden_files_is_still_replaced(small_demo, page):
    shutil.copytree(small_demo.out / "report", "paper/report", ignore=shutil.ignore_patterns(".*"))
    if page:
        write("paper/report/index.html", page)
    results = bench.Results(Path("paper"), [small_demo.out], View(sections=["poster"]))
    write_report(results, Registry(), Console(quiet=True))
    assert Path("paper/report/index.html").read_text().count("<section") == 1


def test_a_section_must_define_how_it_is_built():
    write("reports/idle.py", "import bench\nclass Idle(bench.Report):\n name = 'idle'")
    assert "idle" not in reports_in(Registry())


def test_a_current_report_is_left_alone_and_an_edited_one_is_restored(small_demo):
    def build():
        results = bench.Results(Path("out"), [small_demo.out], View(sections=["poster"]))
        write_report(results, Registry(), Console(quiet=True), always=True)
        return page.read_text(), page.stat().st_mtime_ns

    page = Path("out/report/index.html")
    assert (first := build()) == build()
    page.write_text("edited")
    assert build()[0] == first[0]


def test_the_kept_metrics_are_those_that_are_computed_afresh(small_demo):
    shutil.copytree(small_demo.out, "bare", ignore=shutil.ignore_patterns("report"))
    kept, fresh = bench.load(small_demo.out), bench.load("bare")
    assert kept.memo
    assert not fresh.memo
    pd.testing.assert_frame_equal(kept.frame, fresh.frame)
