"""A score that is worse than chance on validation data is flagged wherever it is shown, and test data has no say."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy.stats import norm

import bench
from bench.core.blocks import Figure, Table
from bench.core.predictions import Predictions
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.reporting.sections import reports_in
from bench.reporting.tables import search_table
from bench.results.measures import BELOW_CHANCE, UPSIDE_DOWN, Flag, score_fault
from bench.results.view import View
from bench.store.searches import Search, Trial
from bench.typesetting.layout import TableLayout
from bench.workflows.export import Choice, export
from tests.reports.facts import stated
from tests.support import run, words_of, write

# The samples of `left` lie to one side of the known ones in the third column, and those of `right` to the other.
METHODS = """
from bench import Derived, Prediction

class OneSided(Derived):
    name, label = "one-sided", "One-sided"
    sign: float = 1.0

    def predict(self, basis, x):
        return Prediction(basis.predictions(x)[0].probs, self.sign * x.flatten(1)[:, 2])

class Inward(Derived):
    name, label = "inward", "Inward"

    def predict(self, basis, x):
        return Prediction(basis.predictions(x)[0].probs, -x.flatten(1).norm(dim=1))

class Split(Derived):
    name, label = "split", "Split"

    def predict(self, basis, x):
        size = x.flatten(1).norm(dim=1)
        return Prediction(basis.predictions(x)[0].probs, size, aleatoric=0 * size, epistemic=1 / (1 + size))
"""


def scored(scores, errors=0):
    """Its first samples are the errors."""
    wrong = (np.arange(len(scores)) < errors).astype(int)
    return Predictions(np.zeros(len(scores), int), np.eye(2)[wrong], np.asarray(scores, float))


def ranked(auroc, known, unknown):
    """Sets with exactly this AUROC: each OOD score is above that share of the ID ones."""
    return scored(np.arange(known)), scored(np.full(unknown, round(auroc * known) - 0.5))


@pytest.mark.parametrize(
    ("auroc", "known", "unknown", "fault"),
    [
        (0.21, 100, 5, BELOW_CHANCE),
        (0.34, 100, 15, BELOW_CHANCE),
        (0.41, 100, 30, BELOW_CHANCE),
        (0.49, 100, 100, BELOW_CHANCE),
        (0.34, 100, 60, UPSIDE_DOWN),
        (0.45, 1000, 1000, UPSIDE_DOWN),
        (0.5, 100, 15, Flag.NONE),
        (0.51, 100, 15, Flag.NONE),
    ],
)
def test_every_auroc_below_a_half_is_flagged_and_a_clear_one_is_upside_down(auroc, known, unknown, fault):
    assert score_fault(*ranked(auroc, known, unknown)) == fault


def flag_rate(auroc, right, errors, draws=1000):
    """How often the flag that removes a row from the recommendation is raised, for normal scores of a true AUROC."""
    random, shift = np.random.RandomState(0), 2**0.5 * norm.ppf(auroc) * (np.arange(right + errors) < errors)
    return np.mean([bool(score_fault(scored(random.randn(len(shift)) + shift, errors), None)) for _ in range(draws)])


@pytest.mark.parametrize(("right", "errors"), [(19, 1), (17, 3), (25, 5), (90, 10)])
def test_noise_hardly_ever_removes_a_row_from_the_recommendation(right, errors):
    assert flag_rate(0.7, right, errors) <= 0.001
    assert flag_rate(0.5, right, errors) <= 0.012


def test_a_score_that_is_truly_upside_down_is_found_with_twenty_errors():
    assert flag_rate(0.2, 80, 20) > 0.95


def table_of(path, centres, seed):
    random = np.random.RandomState(seed)
    values = np.repeat(centres, 80, axis=0) + 0.5 * random.randn(80 * len(centres), 3)
    labels = {"label": np.repeat(list("abc")[: len(centres)], 80)} if len(centres) > 1 else {}
    pd.DataFrame(values, columns=["u", "v", "w"]).assign(**labels).to_csv(path, index=False)
    return path


def own_run(home, methods, **options):
    known = table_of(home / "known.csv", [[4, 0, 0], [0, 4, 0], [-4, -4, 0]], 0)
    given = {"features": known, "plugins": write(home / "odd.py", METHODS), "set": "batch_size=16", "epochs": 3}
    return run(out=home / "out", methods=methods, **given | options)


@pytest.fixture(scope="module")
def aside(tmp_path_factory):
    home = tmp_path_factory.mktemp("aside")
    ood = [table_of(home / name, [[0, 0, w]], 9 + w) for name, w in (("right.csv", 4), ("left.csv", -4))]
    return own_run(home, "ordinary,one-sided,split", ood=ood, sweep="one-sided.sign=1,2")


def test_the_part_set_aside_flags_its_own_ood_set_alone(aside):
    lines = aside.frame.query("method == 'one-sided' and metric == 'auroc'")
    assert set(zip(lines.ood_set, lines.flag, strict=True)) == {("right.csv", ""), ("left.csv", "upside-down")}
    assert set(aside.frame.query("method == 'split'").flag) == {""}
    note = next(each for each in stated(aside, "poster", "flag") if "One-sided [sign=1.0]" in each["rows"])
    assert (note["flag"], note["only_sets"], note["count"]) == (UPSIDE_DOWN, ("left.csv",), 1)


def test_a_group_has_the_flag_of_any_of_its_sets(aside):
    seed = next(each for each in aside.runs if each.spec.row == "one-sided")
    grouped = replace(seed, data=replace(seed.data, groups={"both": ["right.csv", "left.csv"]}), memo={})
    assert {each.flag for each in grouped.measurements if each.ood_set == "both"} == {UPSIDE_DOWN}


def test_test_data_neither_raises_nor_clears_the_flag(aside):
    seed = next(each for each in aside.runs if each.spec.row == "one-sided")
    sets = seed.spec.evaluations["id-only"]
    swapped = {**sets, "test-ood:left.csv": sets["test-ood:right.csv"], "test-ood:right.csv": sets["test-ood:left.csv"]}
    other = replace(seed, spec=replace(seed.spec, evaluations={"id-only": swapped}), memo={})
    found = {each.ood_set: (each.value > 0.5, each.flag) for each in other.measurements if each.metric == "auroc"}
    assert found == {"right.csv": (False, Flag.NONE), "left.csv": (True, UPSIDE_DOWN)}


def test_every_table_and_figure_that_names_the_row_flags_it_and_says_why(aside):
    seen = set()
    for name, found in reports_in(Registry()).items():
        for block in found.plugin().build(aside):
            if isinstance(block, Table):
                labels = [cell.text for line in TableLayout.of(block).rows for cell in line]
                about = " ".join(block.notes)
            elif isinstance(block, Figure):
                texts = block.figure.findobj(lambda each: hasattr(each, "get_text"))
                labels, about = [each.get_text() for each in texts], block.caption
            else:
                continue
            if isinstance(block, Figure):
                assert not any("image" in each for each in labels), block.name
            if named := [each for each in labels if each.startswith("One-sided")]:
                assert all(each.endswith(" §") for each in named), block.name
                assert UPSIDE_DOWN in about, block.name
                seen.add(name)
    assert seen >= {"poster", "verdicts", "more-metrics", "roc", "pareto", "sweep", "exposure", "inference-time"}


def test_the_flag_reaches_the_terminal_and_latex_from_the_csv_alone(aside):
    console = Console(record=True, width=200)
    results = bench.Results(Path("again"), [aside.out / "report/results.csv"], View(sections=["poster"]))
    write_report(results, Registry(), console)
    assert re.search(r"One-sided \[sign=1.0\] § ", console.export_text())
    (table,) = Path("again/report/tables").glob("*.tex")
    assert r"{]} {\S} &" in table.read_text()


def test_one_faulty_seed_among_several_flags_the_row(aside):
    lines = pd.read_csv(aside.out / "report/results.csv").query("method == 'split'").drop(columns="run")
    faulty = lines.assign(seed=1, flag=np.where(lines.ood_set.notna(), "below-chance", ""))
    pd.concat([lines, faulty, lines.assign(seed=2)]).to_csv("three.csv", index=False)
    (comparison,) = bench.Results(Path("out"), [Path("three.csv")]).comparisons
    assert bench.wording.flagged(comparison.rows[0], "id-only") == "Split §"
    facts = bench.wording.caveats(comparison, "id-only")[0].facts
    assert (facts["flag"], facts["rows"], facts["count"], facts["seeds"]) == (BELOW_CHANCE, ["Split"], 1, 3)


def test_a_note_flags_a_row_only_in_a_table_of_an_earlier_format(aside):
    lines = aside.frame.query("method == 'split'").assign(note="score upside down on validation data")
    lines.to_csv("new.csv", index=False)
    lines.drop(columns=["flag", "family", "of_paper", "input"]).assign(format=2).to_csv("old.csv", index=False)
    rows = (bench.Results(Path("out"), [Path(name)]).comparisons[0].rows[0] for name in ("new.csv", "old.csv"))
    assert [row.score_faults("id-only") for row in rows] == [[], [UPSIDE_DOWN]]


@pytest.mark.parametrize("source", ["", "report/results.csv"], ids=["folder", "table"])
def test_a_report_on_vectors_speaks_of_no_images(aside, source):
    write_report(bench.Results(Path("out"), [aside.out / source], View(families=True)), Registry(), Console(quiet=True))
    page = words_of("out/report/index.html")
    assert "samples" in page
    assert not re.findall(r".{0,40}image.{0,20}", page, re.IGNORECASE)


def test_the_card_and_the_verdicts_judge_the_value_that_the_export_uses(aside):
    registry = Registry([aside.out.parent / "odd.py"])
    cards = {
        name: (export(aside.out, Choice(name, variant=1), Path(name), registry).folder / "README.md").read_text()
        for name in ("one-sided", "split")
    }
    assert f"AUROC on left.csv 0.000 (§ {UPSIDE_DOWN})" in cards["one-sided"]
    assert UPSIDE_DOWN in cards["split"]
    assert "§" not in cards["split"]
    (table,) = reports_in(registry)["verdicts"].plugin().build(aside)
    assert table.rows[-1][0].text == "Split §"


def test_classes_held_out_of_a_second_fit_flag_a_row_that_has_no_ood_set(tmp_path):
    (comparison,) = own_run(tmp_path, "knn,inward").comparisons
    assert [row.score_faults("id-only") for row in comparison.rows] == [[], [UPSIDE_DOWN]]
    assert comparison.recommendation.row.name == "knn"


def test_a_trial_below_chance_is_flagged_in_the_table_of_searches():
    trials = [
        Trial(n, {"k": n}, "", {"auroc": value, "accuracy": 0.4}, value, "") for n, value in ((1, 0.45), (2, 0.8))
    ]
    table = search_table("", "", [Search("", "", "", "knn", "kNN", "", "auroc", "", {}, trials)])
    assert table.rows[0][3:] == ["0.450 §", "0.800", "0.400", "0.400"]
    assert table.notes[0].facts == {"flag": BELOW_CHANCE}
